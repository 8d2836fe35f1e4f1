"""Signals at any moment. STOPS=50 in the environment makes that many of each command."""

import os
import pty
import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGINT, SIGSTOP, SIGTERM

import httpx2
import pytest

from support.backlog import LABELS, broker, ledger, read_csv, texts, truth, write_csv
from support.processes import wait_for
from support.web import Annotator, call

STOPS = int(os.environ.get("STOPS", "1"))
PROMPTLY = 20  # seconds, on a busy machine
FUNCTIONS = """
import pathlib, time
def quick(query):
    time.sleep(0.05)
    return ["bug"]
def slow(query):
    pathlib.Path("called").touch()
    time.sleep(50)
def slow_model(*_, **__):
    slow(None)
"""
STREAM = f"--labels {LABELS} --word-vectors off"
PAGE = f"label t.csv {STREAM} --no-browser"
# What each has printed once it is at work, and whether a signal is its usual end.
COMMANDS = {
    PAGE: ("Answer at", True),
    f"label t.csv {STREAM} --oracle functions:quick": ("Read 200", True),
    f"serve {STREAM} --http 127.0.0.1:0": ("serving stream", True),
    "oracle web --http 127.0.0.1:0": ("Annotate", True),
    "oracle call functions:quick": ("Answering", True),
    "oracle replay known.csv": ("Answering", True),
    "send t.csv --rate 5": ("", False),
    "demo": ("seen", False),
    "demo --web": ("Open http", True),
    "simulate known.csv --seeds 200 --jobs 2": ("runs done", False),
}


class Command:
    """In a process group of its own, all of which gets each signal, as from a terminal."""

    def __init__(self, words, before=(), **streams):
        self._log = Path("log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*before, sys.executable, "-m", "askwise.cli", *words.split()],
                env=os.environ | {"TMPDIR": str(Path("tmp").resolve())},
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams,
            )

    @property
    def log(self):
        return self._log.read_text()

    def said(self, pattern):
        wait_for(lambda: self.process.poll() is not None or re.search(pattern, self.log), pattern)
        assert self.process.poll() is None, self.log
        return re.search(pattern, self.log)

    def send(self, *numbers, pause=0.0):
        for number in numbers:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
            time.sleep(pause)

    def end(self):
        status = self.process.wait(PROMPTLY)
        assert not re.search("Traceback|Exception|Error|ERROR|Warning:", self.log), self.log
        assert [*Path().glob(".*.csv.*"), *Path("tmp").iterdir()] == []
        return status


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tmp").mkdir()
    Path("functions.py").write_text(FUNCTIONS)
    write_csv("t.csv", ["text"], zip(texts(200)))
    write_csv("known.csv", ["text", "labels"], [(t, ";".join(truth(t))) for t in texts(200)])
    with ExitStack() as stack:

        def start(*arguments, **streams):
            command = Command(*arguments, **streams)
            stack.callback(command.process.wait)
            stack.callback(lambda: command.process.poll() is None and command.send(signal.SIGKILL))
            return command

        yield start


def answer_one(url):
    ann = Annotator(url, "ann")
    assert ann.answer(ann.take(1)[0]["id"], ["bug"]) == []


def answered():
    return sum("answer" in row.values() for row in read_csv("t.labelled.csv"))


@pytest.mark.parametrize("words", COMMANDS)
def test_a_signal_at_a_random_moment_ends_it_quietly(start, words):
    rng, (at_work, is_usual) = random.Random(words), COMMANDS[words]
    for turn in range(STOPS):
        Path("t.labelled.csv").unlink(missing_ok=True)
        command, number = start(words), rng.choice([SIGINT, SIGTERM, SIGHUP])
        if is_at_work := bool(at_work) and turn % 2 == 0:
            command.said(at_work)
        time.sleep(rng.uniform(0, 0.5) if is_at_work else rng.uniform(0.5, 3))
        command.send(number)
        status = command.end()
        assert status in ([0] * is_usual + [128 + number, -number] * (not is_usual or turn % 2))
        if words.startswith("label") and status == 0:
            assert len(read_csv("t.labelled.csv")) == 200


@pytest.mark.parametrize(
    "words", ["predict big.csv --out out.csv", "export out.csv", "backup out.csv", "compact --yes"]
)
def test_a_command_that_is_broken_off_says_so_and_leaves_no_draft(start, words):
    rng = random.Random(words)
    write_csv("big.csv", ["text"], zip(texts(50_000)))
    assert start(f"label t.csv {STREAM} --budget 5 --oracle functions:quick").end() == 0
    for _ in range(STOPS):
        Path("out.csv").unlink(missing_ok=True)
        command = start(f"{words} --broker {broker('t.csv')}")
        number, latest = rng.choice([SIGINT, SIGTERM, SIGHUP]), time.time() + rng.uniform(0.5, 3)
        while command.process.poll() is None and time.time() < latest:
            if any(Path().glob(".out.csv.*/*")):
                break
            time.sleep(0.002)
        command.send(number)
        status = command.end()
        assert status in (0, 128 + number, -number)
        assert status or Path("out.csv").exists() == ("out.csv" in words)
        assert len(ledger("t.csv").examples.by_id) == 5


def test_a_worker_stops_while_its_model_is_still_being_built(start):
    command = start(f"serve {STREAM} --http off --model functions:slow_model")
    wait_for(lambda: command.said("") and Path("called").exists(), "the model's factory")
    command.send(SIGTERM)
    assert command.end() == 0


def test_a_signal_that_outlasts_the_wait_for_requests_does_not_hang_it(start):
    """The handler is made slow, as when the process was suspended or the machine is busy."""
    script = """if True:
        import signal, time
        from askwise.service.oracles.web import WebOracle
        from askwise.service.settings import Settings, Topics
        from askwise.service.transports import connect
        settings = Settings(broker="log.db")
        with WebOracle(connect(settings), Topics.of(settings), 300) as oracle:
            oracle.step()
            signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.6))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            oracle.step(0.5)
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PROMPTLY)


def test_a_stop_among_requests_is_quiet_and_a_second_ctrl_c_loses_nothing(start):
    command = start(PAGE)
    url = command.said(r"Answer at (\S+)")[1]
    answer_one(url)

    def keep_asking():
        with suppress(httpx2.TransportError):
            while True:
                call(f"{url}/api/progress")

    for _ in range(4):
        threading.Thread(target=keep_asking).start()
    time.sleep(0.3)
    command.send(SIGSTOP, SIGINT, SIGCONT, SIGINT, pause=0.05)
    assert command.end() == 0
    assert "Still stopping" in command.log
    assert answered() == 1


def test_closing_the_terminal_writes_the_output(start):
    screen, terminal = pty.openpty()
    own_it = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = start(PAGE, [sys.executable, "-c", own_it], stdin=terminal)
    os.close(terminal)
    shown = b""
    while not (url := re.search(rb"Answer at (\S+)\s", shown)):
        shown += os.read(screen, 4096)
    answer_one(url[1].decode())
    os.close(screen)
    time.sleep(0.05)
    command.send(SIGHUP)  # as the shell passes it on
    assert command.end() == 0
    assert answered() == 1


def test_under_nohup_a_hangup_is_ignored(start):
    command = start(PAGE, ["nohup"])
    url = command.said(r"Answer at (\S+)")[1]
    command.send(SIGHUP, pause=0.5)
    answer_one(url)
    command.send(SIGTERM)
    assert (command.end(), answered()) == (0, 1)


def test_a_slow_function_does_not_hold_up_the_output_and_a_third_ctrl_c_gives_it_up(start):
    command = start(f"label t.csv {STREAM} --oracle functions:slow")
    wait_for(Path("called").exists, "a call")
    command.send(SIGINT)
    command.said("Waiting for the calls")
    assert len(read_csv("t.labelled.csv")) == 200
    command.send(SIGINT, SIGINT, pause=0.3)
    assert command.end() == 130
    assert "Stopped early" in command.log
