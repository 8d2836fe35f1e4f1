"""Each command's help opens with examples that work, fits a terminal, and loads nothing slow."""

import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from askwise.cli.main import app

ROOT = get_command(app)


def walk(command, path=""):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, f"{path} {name}".strip())


COMMANDS = dict(walk(ROOT))
LEAVES = [path for path, command in COMMANDS.items() if not hasattr(command, "commands")]


def shown(path, flag="--help"):
    result = CliRunner().invoke(app, [*path.split(), flag], prog_name="askwise")
    assert result.exit_code == 0, result.output
    return result.output


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z0-9-]*", text)) - {"--help", "--help-all"}


@pytest.mark.parametrize("path", COMMANDS)
def test_it_opens_with_examples_that_parse(path):
    examples = shown(path).split("\n\n")[1].replace("\\\n", "").splitlines()
    assert examples
    for example in examples:
        assert example.startswith(f"  askwise {path}".rstrip())
        command, words = ROOT, shlex.split(example)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("askwise", words)  # which raises what it cannot parse


@pytest.mark.parametrize("path", LEAVES)
def test_it_names_every_flag_in_full_within_80_columns(path):
    short, whole = shown(path), shown(path, "--help-all")
    flags = [each for each in COMMANDS[path].params if each.opts[0][0] == "-" and not each.hidden]
    for text in short, whole:
        assert max(map(len, text.splitlines())) <= 80
        assert not re.search(r"<\w+>|…|\w-\n", text)
        assert {each.opts[0] for each in flags} <= flags_in(text)
    assert all(re.search(rf"^  {each.opts[0]}\b", whole, re.MULTILINE) for each in flags)
    assert len(short.partition("Everyday flags:\n")[2].partition("\n\n")[0].splitlines()) <= 16
    assert len(short.splitlines()) <= 80


def test_label_offers_nothing_that_only_a_stream_has():
    of_streams = {"--agreement", "--results", "--result-wait", "--drift", "--label-drift"}
    assert of_streams <= flags_in(shown("serve"))
    assert not of_streams & flags_in(shown("label", "--help-all"))


def packages_loaded_by(code):
    code += "\nimport sys; print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True, check=True)
    assert "Usage: " in run.stdout
    return {name.partition(".")[0] for name in run.stderr.split()} - sys.stdlib_module_names


def test_it_loads_no_library_that_typer_does_not():
    bare = """
import pydantic_core
import typer
app = typer.Typer(rich_markup_mode=None)
@app.command()
def main(number: int = 0): ...
app([], standalone_mode=False)
app(["--help"], standalone_mode=False)
"""
    ours = f"""
from askwise.cli.main import app
for path in {list(COMMANDS)}:
    app([*path.split(), "--help"], standalone_mode=False)
"""
    assert packages_loaded_by(ours) - packages_loaded_by(bare) == {"askwise"}
