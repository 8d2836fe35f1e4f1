"""What the user docs show of askwise is there."""

import pkgutil
import re
from inspect import signature

import pytest
from typer.main import get_command

from askwise.cli.main import app
from askwise.service import ActiveLearner, Predictor
from askwise.service.core.state.settings import SETTINGS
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
    assert flags - {*flags_of(get_command(app)), "--help", "--help-all"} == set()


def test_the_variables():
    known = {*Settings().model_dump(), "config"}
    assert {
        name.lower().partition("__")[0] for name in shown(r"ASKWISE_([A-Z_]+)")
    } - known == set()


def table_of_settings(heading):
    """Each name's default, as the reference writes it."""
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| ?`?(.*?)`? ?\|", section, re.MULTILINE))


def test_the_reference_lists_each_setting_with_its_default():
    recorded = table_of_settings("Recorded with the stream")
    assert recorded.keys() == SETTINGS.keys()
    local = ("Every command", "A worker's own", "The annotation page")
    listed = recorded | {k: v for each in local for k, v in table_of_settings(each).items()}
    usual = Settings()
    assert listed.keys() == usual.model_dump().keys()
    for name, default in listed.items():
        if not default:
            assert not getattr(usual, name) or name in ("kafka", "call", "llm", "label_studio"), (
                name
            )
        elif " " not in default:  # or else it is told in words
            assert getattr(Settings(**{name: default}), name) in (
                getattr(usual, name),
                {"*": "auto"},
            ), name


def test_a_learner_takes_and_explains_each_recorded_setting():
    parameters = signature(ActiveLearner).parameters
    assert [*parameters][:3] == ["labels", "budget", "seed"]
    assert {*parameters} == {*SETTINGS} - {"web_after", "web_after_share", "results", "result_wait"}
    assert all(f"{name}: {SETTINGS[name].meaning}" in ActiveLearner.__doc__ for name in parameters)
    ActiveLearner(["a"], **{name: each.default for name, each in [*parameters.items()][1:]})
    with pytest.raises(TypeError, match="did you mean 'max_pending'"):
        ActiveLearner(["a"], maxpending=3)
