"""No command replaces a file that is not its own earlier output, unless it is forced to."""

import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.evaluation import plots
from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from support.backlog import LABELS, texts, truth, write_csv
from support.stream import open_stream

WRITERS = {
    "answers": ("export {}", [".csv", ".xlsx", ".jsonl", ".parquet"]),
    "queries": ("export --pending {}", [".csv", ".xlsx", ".json"]),
    "model": ("export --model {}", [".askwise"]),
    "bare": ("export --without-data --model {}", [".askwise"]),
    "predictions": ("predict t.csv --out {}", [".csv", ".xlsx", ".jsonl", ".parquet"]),
    "merged": ("predict t.csv --keep-answers --out {}", [".csv", ".jsonl"]),
    "backup": ("backup {}", [".backup"]),
}
CASES = [(kind, suffix) for kind, (_, suffixes) in WRITERS.items() for suffix in suffixes]


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def refused(command, path, cause="--force"):
    before = Path(path).read_bytes()
    with pytest.raises(InputError, match=cause):
        run(command)
    assert Path(path).read_bytes() == before


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with a stream, its input, and an output of each kind."""
    folder = tmp_path_factory.mktemp("written")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        rows = [(text, "|".join(truth(text))) for text in texts(40)]
        write_csv("t.csv", ["text"], zip(texts(20, 100)))
        write_csv("old.csv", ["text", "labels"], rows)
        run("send old.csv --labelled")
        run("send t.csv")
        with open_stream("askwise.db", "askwise") as stream:
            worker = stream.worker(labels=LABELS, budget="5", pool_size=1)
            stream.drain(worker)
        for kind, suffix in CASES:
            run(WRITERS[kind][0].format(kind + suffix))
    return folder


@pytest.fixture(autouse=True)
def folder(written, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(written, tmp_path / "folder"))


@pytest.mark.parametrize(("kind", "suffix"), CASES)
def test_only_an_earlier_output_of_the_same_kind_is_replaced(kind, suffix):
    command = WRITERS[kind][0]
    run(command.format(kind + suffix))
    same = {kind, *["predictions", "merged"] * (kind in ("predictions", "merged"))}
    others = [other + ending for other, ending in CASES if other not in same]
    for other in [*others, "old.csv", "askwise.db"]:
        shutil.copy(other, target := f"other{suffix}")
        refused(command.format(target), target)
    run(command.format(target) + " --force")
    run(command.format(target))


def test_the_stream_is_not_replaced_under_any_of_its_names():
    Path("link").symlink_to("askwise.db")
    for name in ("askwise.db", "link", "askwise.db-wal"):
        refused(f"export --model {name}", "askwise.db", "holds a stream")
    refused("export --model backup.backup", "backup.backup", "is a backup")


def test_an_input_is_not_replaced_even_if_it_is_an_earlier_output():
    refused("predict predictions.csv --out ./predictions.csv", "predictions.csv", "an input")


def test_an_export_with_a_column_of_the_users_is_theirs():
    header, *rows = Path("answers.csv").read_text().splitlines()
    Path("answers.csv").write_text("\n".join([f"{header},checked", *rows]))
    refused("export answers.csv", "answers.csv")


def test_a_stream_that_began_afresh_does_not_replace_the_backup_of_the_lost_one():
    run("restore backup.backup --broker moved.db")
    run("compact --yes --broker moved.db")
    run("backup backup.backup --broker moved.db")
    with open_stream("new.db", "askwise") as stream:
        stream.worker(labels=LABELS)
    refused("backup backup.backup --broker new.db", "backup.backup", "backup of this stream")


def test_a_replaced_file_keeps_its_rights_and_its_links():
    Path("answers.csv").chmod(0o600)
    Path("latest.csv").symlink_to("answers.csv")
    run("export latest.csv")
    assert Path("latest.csv").is_symlink() and Path("answers.csv").stat().st_mode & 0o777 == 0o600


def test_python_saves_by_the_same_rule():
    learner = ActiveLearner.load("model.askwise")
    learner.save("model.askwise")
    learner.save_without_data("bare.askwise")
    for save, path in [(learner.save, "askwise.db"), (learner.save_without_data, "model.askwise")]:
        with pytest.raises(InputError, match="force"):
            save(path)
    learner.save("old.csv", force=True)
    assert ActiveLearner.load("old.csv").labels == learner.labels


@pytest.mark.parametrize("name", ["table.md", "results.json", "curves.png"])
def test_simulate_leaves_the_users_files_in_its_folder(name):
    Path(name).write_text("mine")
    command = "simulate old.csv --out . --seeds 1 --budget 5 --jobs 1"
    refused(command, name)
    if name == "curves.png":
        run(f"{command} --force")
        run(command)


@pytest.mark.parametrize("name", ["mine.png", "mine.svg", "mine.pdf"])
def test_a_picture_replaces_only_one_that_askwise_drew(name):
    Figure().savefig(name)
    refused(f"demo --out {name}", name)
    plots.save(Figure(), plots.picture(Path(name), force=True))
    plots.save(Figure(), plots.picture(Path(name)))
