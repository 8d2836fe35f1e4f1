"""A labelling folder goes on from its backup as it would have without one."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.errors import InputError
from support.backlog import BY_KEYWORD, LABELS, broker, label, read_csv, status, texts, write_csv
from support.data import ROOT

NOTES = Path("t.csv.labelling/notes.json")


def askwise(*arguments, at="t.csv.labelling/askwise.db"):
    result = CliRunner().invoke(app, [*arguments, "--broker", at], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_rows(edited):
    rows = [(f"t-{n}", text + " again" * (n < edited)) for n, text in enumerate(texts(4))]
    write_csv("t.csv", ["id", "text"], rows)


def answer_edit_and_answer():
    write_rows(edited=0)
    label("t.csv", "--labels", LABELS, "--budget", 6, *BY_KEYWORD)
    write_rows(edited=2)
    label("t.csv", *BY_KEYWORD)


def own_files():
    kept = (
        path for path in NOTES.parent.iterdir() if not path.name.startswith(("askwise", "lock"))
    )
    return {path.name: path.read_bytes() for path in kept}


def sources_after_a_sitting():
    label("t.csv", *BY_KEYWORD)
    return [row["provenance:source"] for row in read_csv("t.labelled.csv")]


@pytest.mark.parametrize("backlog", ["--backlog", "--no-backlog"])
def test_edited_rows_keep_their_answers(backlog):
    answer_edit_and_answer()
    before = own_files()
    askwise("backup", "backup", backlog)
    shutil.rmtree(NOTES.parent)
    assert "--state t.csv.labelling" in askwise("restore", "backup")
    assert own_files() == before
    assert sources_after_a_sitting() == ["answer"] * 4
    assert (status("t.csv")["seen"], status("t.csv")["asked"]) == (4, 6)


def test_rows_that_a_backup_left_out_are_taken_from_the_file_again():
    write_rows(edited=0)
    label("t.csv", "--labels", LABELS, "--budget", 2, *BY_KEYWORD)
    askwise("backup", "backup", "--no-backlog")
    shutil.rmtree(NOTES.parent)
    askwise("restore", "backup")
    askwise("configure", "--budget", "9")
    assert sources_after_a_sitting() == ["answer"] * 4


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_backup_of_a_folder_restores_all_answers(version):
    """Each was made after `answer_edit_and_answer`. Format 1 has neither marks nor notes."""
    write_rows(edited=2)
    NOTES.parent.mkdir()
    askwise("restore", str(ROOT / f"tests/formats/folder_backup_{version}.askwise-backup"))
    assert NOTES.exists() == (version == 2)
    assert sources_after_a_sitting() == sources_after_a_sitting() == ["answer"] * 4


def test_other_notes_are_not_replaced_and_a_plain_log_says_what_it_lacks():
    backup = str(ROOT / "tests/formats/folder_backup_2.askwise-backup")
    Path("u.csv.labelling").mkdir()
    (other := Path("u.csv.labelling/notes.json")).write_text("{}")
    with pytest.raises(InputError, match="is not this backup's"):
        askwise("restore", backup, at=broker("u.csv"))
    assert other.read_text() == "{}"
    assert "Left out the labelling folder's notes" in askwise("restore", backup, at="plain.db")
