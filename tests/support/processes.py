"""Running askwise, and other Python programs, as real processes."""

import json
import os
import re
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from typer.testing import CliRunner

from askwise.cli.main import app

PATIENCE = 90


def wait_for(find, what, patience=PATIENCE):
    """The first true value of `find()`."""
    deadline = time.monotonic() + patience
    while not (found := find()):
        assert time.monotonic() < deadline, f"waited {patience} s for {what}"
        time.sleep(0.05)
    return found


def fetch(url):
    """The status and text of a page on this machine, whatever proxy is set."""
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


class Process:
    def __init__(self, arguments, folder, log):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        # `label` would otherwise fetch an embedding of its own choice.
        own = {"ASKWISE_EMBEDDING": "off"} if "label" in arguments else {}
        with self._out.open("w") as out, self._err.open("w") as err:
            self._process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=folder,
                env=own | os.environ,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    def wait_for_log(self, pattern):
        def find():
            running = self._process.poll() is None
            match = re.search(pattern, self.log)
            assert match or running, f"it ended without logging {pattern!r}:\n{self.log}"
            return match

        return wait_for(find, f"a log line with {pattern!r}")

    def finish(self, exit_code=0):
        """Wait for its end, and return the standard output."""
        assert self._process.wait(PATIENCE) == exit_code, self.log
        return self.output

    def stop(self, exit_code=0):
        """SIGTERM must end it."""
        assert self._process.poll() is None, f"it had already ended:\n{self.log}"
        self._process.terminate()
        return self.finish(exit_code)

    def kill(self):
        self._process.kill()
        self._process.wait()


class Processes:
    """Starts processes in one folder, and leaves none running."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def python(self, *arguments):
        log = self._folder / f"process-{len(self._started)}"
        self._started.append(Process(arguments, self._folder, log))
        return self._started[-1]

    def askwise(self, *arguments):
        return self.python("-m", "askwise.cli", *arguments)

    def status(self, *flags):
        """Read in this process, since starting one for each look takes a second."""
        place = ["--broker", str(self._folder / "askwise.db")]  # a later --broker wins
        result = CliRunner().invoke(app, ["status", "--json", *place, *map(str, flags)])
        assert result.exit_code == 0, result.exception
        return json.loads(result.stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            # Shown only for a test that fails.
            print(process.log, file=sys.stderr)
