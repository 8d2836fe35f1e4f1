"""What an operator does to a running process, and sees of it."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from support.data import missing
from support.processes import PATIENCE, wait_for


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
        wait_for(lambda: not any(map(_runs, Path(f"/proc/{pid}/task").glob("*"))), "a full stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _runs(thread):
    """On a busy machine, threads go on for a while after the signal."""
    with suppress(OSError):  # it has ended
        return "(stopped)" not in (thread / "status").read_text()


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
