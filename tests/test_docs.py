"""The docs' links resolve, and their examples work."""

import json
import re
import shlex

import jsonschema
import pytest
from typer.main import get_command

from askwise.cli.main import app
from askwise.service.core.state.entries import decode_entry, encode_entry
from askwise.service.messages import schemas
from askwise.service.settings import load_settings
from support.data import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    found = FENCED.findall((DOCS / page).read_text(encoding="utf-8"))
    return [code for language, code in found if language in languages]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """Each relative link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each(PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors(file), f"{file}#{anchor}"


def test_every_page_is_listed_in_the_readme():
    listed = {file for file, _ in links(README)}
    assert [page for page in PAGES[1:] if page.resolve() not in listed] == []


def test_the_commands_use_only_flags_that_exist():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh", "console")
        for line in block.replace("\\\n", "").splitlines()
        if line.startswith("askwise ")
    ]
    assert lines
    for line in lines:
        command, words = get_command(app), shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, line


@each([DOCS / "reference/settings.md", DOCS / "guide/annotating.md"])
def test_the_example_settings_load(page, tmp_path):
    examples = blocks(page, "toml")
    assert examples
    for example in examples:
        (tmp_path / "askwise.toml").write_text(example)
        assert load_settings(tmp_path / "askwise.toml") != load_settings(None)


def test_the_example_messages_follow_the_schemas():
    topics = ["instances", "predictions", "results", "queries", "dead-letters"]
    for topic, example in zip(topics, blocks("reference/messages.md", "json"), strict=True):
        jsonschema.validate(json.loads(example), schemas()[topic])
    [mixed] = blocks("guide/text.md", "json")
    jsonschema.validate(json.loads(mixed), schemas()["instances"])


def test_the_example_entry_is_as_the_journal_writes_it():
    [example] = blocks("reference/stored-formats.md", "json")
    assert json.loads(encode_entry(decode_entry(example.encode()))) == json.loads(example)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in blocks("guide/python.md", "python"):
        exec(example, {})
    printed = r"\[\[[01] [01]\]\]\nTrue \(2000, 2\)\n1\n\(1, 2\)\n"
    assert re.fullmatch(printed, capsys.readouterr().out)


def test_the_example_of_a_cascade_runs():
    exec(blocks("guide/language-models.md", "python")[0], {})


def test_the_example_of_rules_runs():
    single_label, example = blocks("guide/labels.md", "python")
    exec(single_label, {})
    names = {}
    exec(example, names)
    assert names["learner"].model_version == 2


def test_the_example_of_ones_own_model_runs():
    [example] = [code for code in blocks("guide/python.md", "python") if "(Model)" in code]
    names = {}
    exec(example, names)
    assert names["learner"].model_version > 0


def test_the_example_of_reasons_runs():
    [example] = blocks("guide/results.md", "python")
    exec(example, {})
