"""One Python's processes for speed.py, and what they cost. It reads /proc, so it needs Linux."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryFile
from typing import NamedTuple

from askwise.service.errors import AskwiseError

HERE = Path(__file__).resolve().parent
PATIENCE = 600  # seconds
# A child's peak memory starts from its parent's, so a small parent measures it.
_MEASURED = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float  # of CPU
    megabytes: float | None = None  # at the peak

    def since(self, before):
        return self._replace(seconds=self.seconds - before.seconds)


def cost_so_far(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return Cost(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak[1]) / 1024)


class Server:
    def __init__(self, process, address, said):
        self.process, self._address, self._said = process, address, said

    def request(self, path, body=None):
        """The reply's content. It tries again while the server is starting or busy."""
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                with closing(HTTPConnection(self._address)) as connection:
                    connection.request(method, path, content, {"Content-Type": "application/json"})
                    reply = connection.getresponse()
                    if reply.status == 200:
                        return reply.read()
                    if reply.status != 503:
                        raise AskwiseError(f"{path} gave {reply.status}: {reply.read().decode()}")
            except ConnectionError:
                pass
            time.sleep(0.1)
        self._said.seek(0)
        raise AskwiseError(f"{path} got no reply: {self._said.read()}")

    @contextmanager
    def timed(self, costs, name):
        before = cost_so_far(self.process)
        yield
        costs[name] = cost_so_far(self.process).since(before)


class Contender:
    """It works in a folder of its own, beside the data."""

    def __init__(self, python, folder, broker=None):
        self.python, self.folder, self.broker = python, folder, broker
        folder.mkdir()
        paths = filter(None, [str(HERE), os.environ.get("PYTHONPATH")])
        self._where = {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
        self._timer = subprocess.Popen(
            [python, HERE / "speed_timer.py"], stdin=PIPE, stdout=PIPE, text=True, **self._where
        )

    def close(self):
        self._timer.communicate()

    def time(self, case, *arguments):
        """A function of speed_timer.py."""
        print(json.dumps([case, *arguments]), file=self._timer.stdin, flush=True)
        if not (reply := self._timer.stdout.readline()):
            raise AskwiseError(f"{case} failed under {self.python}")
        return Cost(float(reply))

    @cached_property
    def model(self):
        self.time("export", "comments", None)
        return "model.askwise"

    def run(self, *words):
        command = [sys.executable, "-S", "-c", _MEASURED, *self._askwise(words)]
        done = subprocess.run(command, stdin=DEVNULL, capture_output=True, text=True, **self._where)
        if done.returncode:
            raise AskwiseError(f"askwise {words[0]} failed under {self.python}: {done.stderr}")
        return Cost(*map(float, done.stdout.split()))

    @contextmanager
    def serving(self, *words):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = self._askwise([*words, "--http", address])
        with (
            TemporaryFile("w+") as said,
            subprocess.Popen(command, stdout=said, stderr=said, **self._where) as process,
        ):
            try:
                yield Server(process, address, said)
            finally:
                process.kill()

    def _askwise(self, words):
        return [self.python, "-m", "askwise.cli", *map(str, words)]
