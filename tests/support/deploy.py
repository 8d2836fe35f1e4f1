"""What stands in for a Docker engine: the files in docker/, read and run on this machine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support.data import ROOT, missing

DOCKER = ROOT / "docker"
_TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "askwise-test-deploy")


def tool(name):
    path = os.pathsep.join([str(_TOOLS / "bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(f"needs {name}: run bash tests/deploy/tools.sh")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextmanager
def running(name, command, folder, variables):
    log = folder / f"{name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=file, stderr=file)

    def logged(text):
        assert process.poll() is None, f"{name} has ended:\n{log.read_text()}"
        return text in log.read_text()

    try:
        yield SimpleNamespace(process=process, logged=logged)
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


def compose_services(**variables):
    command = [tool("docker-compose"), "--file", DOCKER / "compose.yaml", "config", "--format=json"]
    return json.loads(run(*command, env=os.environ | variables))["services"]


def dockerfile_stages():
    """For each stage, the arguments of each kind of instruction, in order."""
    stages, text = [], (DOCKER / "Dockerfile").read_text().replace("\\\n", " ")
    for instruction, arguments in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "FROM":
            stages.append({})
        stages[-1].setdefault(instruction, []).append(arguments)
    return stages


def dashboard():
    return json.loads((DOCKER / "grafana/dashboards/askwise.json").read_text())


class Image:
    """The Dockerfile's build stage, run with `root` in place of /."""

    def __init__(self, root):
        self._root = root
        self._build, self._final = dockerfile_stages()
        [copy] = self._final["COPY"]
        _, self._prefix, target = copy.split()
        assert target == self._prefix, "a virtual environment cannot be moved"

    def build(self):
        assert self._build["COPY"] == [". ."]
        source = self._root / "source"
        _copy_context(source)
        # The base image has no compiler. Byte code is left for later, which halves the time.
        variables = os.environ | {"PIP_ONLY_BINARY": ":all:", "PIP_COMPILE": "0"}
        variables.pop("PYTHONPATH", None)
        python = f'python() {{ {shlex.quote(sys._base_executable)} "$@"; }}'
        for step in self._build["RUN"]:
            run("sh", "-c", f"{python}; {self._moved(step)}", cwd=source, env=variables)
        shutil.rmtree(source)

    def variables(self, service):
        """A container's, and nothing of this process's."""
        pairs = (pair for line in self._final["ENV"] for pair in shlex.split(line))
        own = dict(self._moved(pair).replace("$PATH", os.defpath).split("=", 1) for pair in pairs)
        return own | service["environment"]

    def command(self, service):
        words = (service["entrypoint"] or json.loads(*self._final["ENTRYPOINT"])) + service[
            "command"
        ]
        mounted = {volume["target"]: volume["source"] for volume in service["volumes"]}
        return [mounted.get(word, word) for word in words]

    def _moved(self, text):
        return text.replace(self._prefix, f"{self._root}{self._prefix}")


def _copy_context(target):
    """Follows the one shape that .dockerignore has: nothing, but these, without those."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    first, *rules = [line for line in lines if not line.startswith("#")]
    assert first == "*" and all(rule.startswith(("!", "**/")) for rule in rules)
    ignored = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
    target.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=ignored)
        else:
            shutil.copy(ROOT / name, target)


def is_of_a_cascade(panel):
    return panel["fieldConfig"]["defaults"].get("noValue") == "no --agreement"
