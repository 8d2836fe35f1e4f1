"""The pages for developers name files that exist, and their examples run."""

import re

import pytest

from support.data import ROOT

DEVELOP = ROOT / "docs/develop"
EXAMPLES = re.findall(
    r"^### ([^\n]*)(?:(?!^#).)*?^```python\n(.*?)^```",
    (DEVELOP / "internals.md").read_text(),
    re.DOTALL | re.MULTILINE,
)


def test_every_example_is_run():
    pages = [page.read_text() for page in DEVELOP.glob("*.md")]
    assert 0 < len(EXAMPLES) == sum(page.count("```python") for page in pages)


@pytest.mark.parametrize("example", [pytest.param(code, id=title) for title, code in EXAMPLES])
def test_an_example_of_extending_runs(example, tmp_path, monkeypatch):
    assert "assert " in example  # each one checks its own result
    monkeypatch.chdir(tmp_path)
    exec(example, {})


@pytest.mark.parametrize("page", sorted(DEVELOP.glob("*.md")), ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    folders = "cli|evaluation|models|service|strategies|tests"
    named = re.findall(rf"`((?:{folders})/[\w./]*)`", page.read_text())
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
