import signal
import subprocess
import sys
import time

import pytest
from typer import Typer
from typer.testing import CliRunner

from askwise.cli.oracles import replay
from askwise.cli.send import send
from askwise.service.errors import InputError
from support.public_topics import public_topics

COMMAND = "import typer, askwise.cli.oracles as m; typer.run(m.replay)"
app = Typer()
app.command()(send)
app.command()(replay)


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text(
        '{"text": "It broke.", "labels": ["bug"]}\n{"text": "Refund?", "labels": ["billing"]}\n'
    )
    with public_topics("askwise.db", "askwise") as stream:
        yield stream


def run(*arguments):
    CliRunner().invoke(app, arguments, catch_exceptions=False)


def start(*flags):
    command = [sys.executable, "-c", COMMAND, "rows.jsonl", *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_it_knows_the_ids_that_send_made_and_exits_when_idle(stream):
    run("send", "rows.jsonl")
    (batch,) = stream.messages(stream.topics.instances)
    stream.ask(*(instance["id"] for instance in batch["instances"]), "other")
    with start("--idle-exit", "100ms", "--delay", "400ms", "--noise", "1") as oracle:
        assert oracle.stdout.read() == "Answered 2 and skipped 1 from askwise.queries.\n"
    assert oracle.returncode == 0
    assert [answer.get("labels") for answer in stream.answers()] == [["billing"], ["bug"], None]


def test_it_runs_until_it_is_told_to_stop(stream):
    stream.ask("other")
    with start() as oracle:
        try:
            while not stream.answers() and oracle.poll() is None:
                time.sleep(0.05)
        finally:
            oracle.send_signal(signal.SIGTERM)
        assert "skipped 1" in oracle.stdout.read()
    assert oracle.returncode == 0


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--delay", "soon"),
        ("--delay", "never"),
        ("--idle-exit", "-1"),
        ("--noise", "10"),
        ("--annotator", " "),
    ],
)
def test_a_bad_flag_is_named(stream, flag, value):
    with pytest.raises(InputError, match=flag):
        run("replay", "rows.jsonl", flag, value)


def test_a_file_without_labels_is_refused(stream, tmp_path):
    (tmp_path / "plain.jsonl").write_text('{"text": "hi"}')
    with pytest.raises(InputError, match="has no labels to answer with"):
        run("replay", "plain.jsonl")
