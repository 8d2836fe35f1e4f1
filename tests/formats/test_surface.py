"""What the user docs show of askwise is there."""

import pkgutil
import re

from typer.main import get_command

from askwise.cli.main import app
from askwise.service import ActiveLearner, Predictor
from askwise.service.settings import Settings
from support.data import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/guide/*.md"), *ROOT.glob("docs/reference/*.md")]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def shown(pattern):
    found = set(re.findall(pattern, TEXT))
    assert found
    return found


def flags_of(command):
    yield from (flag for option in command.params for flag in option.opts + option.secondary_opts)
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_the_python_names():
    imported = shown(r"from (askwise\S+) import (.+)")
    names = {f"{module}:{name}" for module, listed in imported for name in listed.split(", ")}
    for name in names | shown(r"`(askwise\.(?:service|models|strategies|evaluation)[\w.]*)"):
        pkgutil.resolve_name(name)


def test_the_methods_of_learners():
    members = shown(r"\b(?:learner|ActiveLearner)\.(\w+)[(`]")
    assert members - {*dir(ActiveLearner), *dir(Predictor)} == set()


def test_the_flags():
    flags = shown(r"`(?:askwise [a-z -]+ |[a-z -]*)(--[a-z][a-z0-9-]+)")
    assert flags - {*flags_of(get_command(app)), "--help"} == set()


def test_the_variables():
    known = {*Settings().model_dump(), "config"}
    assert {
        name.lower().partition("__")[0] for name in shown(r"ASKWISE_([A-Z_]+)")
    } - known == set()
