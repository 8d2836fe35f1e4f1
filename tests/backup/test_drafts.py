"""What a killed backup leaves beside its file."""

import subprocess
import sys

from askwise.service.storage.backup_file import writing_backup
from askwise.service.storage.output import OWN_STATE, Output

KILLED = """
import os, pathlib, sys
from askwise.service.storage.output import OWN_STATE, Output
with Output(pathlib.Path(sys.argv[1]), OWN_STATE).open() as file:
    file.write(b"a customer's text")
    file.flush()
    os._exit(9)
"""


def names(folder):
    return sorted(each.name for each in folder.iterdir())


def test_the_next_backup_removes_the_draft_of_a_killed_one(tmp_path):
    path = tmp_path / "a [1].backup"
    assert subprocess.run([sys.executable, "-c", KILLED, path], check=False).returncode == 9
    assert [draft.read_bytes() for draft in tmp_path.glob(".*/*")] == [b"a customer's text"]
    with writing_backup(Output(path, OWN_STATE)):
        pass
    assert names(tmp_path) == [path.name]


def test_it_leaves_a_backup_under_way_and_other_folders_alone(tmp_path):
    path, others = tmp_path / "a.backup", [".a.backup.old", ".a.backup.20260301"]
    for other, held in zip(others, ["a.backup", "notes.txt"], strict=True):
        (tmp_path / other).mkdir()
        (tmp_path / other / held).write_text("mine")
    with writing_backup(Output(path, OWN_STATE)), writing_backup(Output(path, OWN_STATE)):
        assert len(names(tmp_path)) == 4
    assert names(tmp_path) == sorted([*others, path.name])
    assert [each.read_text() for each in tmp_path.glob(".*/*")] == ["mine", "mine"]
