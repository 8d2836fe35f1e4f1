"""What an operator does to a running process, and sees of it."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support.data import missing
from support.processes import PATIENCE


class Usage(NamedTuple):
    megabytes: float
    threads: int
    files: int


def pid_of(process):
    return process._process.pid


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def usage_of(pid):
    folder = Path(f"/proc/{pid}")
    if not folder.exists():
        missing("needs /proc to watch a running process")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    files = len(list((folder / "fd").iterdir()))
    return Usage(int(status["VmRSS"].split()[0]) / 1024, int(status["Threads"]), files)


def refusal_of(process):
    """The one line with which a command fails."""
    assert process._process.wait(PATIENCE) == 1, process.log
    assert "Traceback" not in process.log
    *_, last = process.log.splitlines()
    assert last.startswith("askwise: error: ")
    return last
