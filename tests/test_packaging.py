"""The wheel holds the whole product, and nothing but it."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.data import ROOT

PARTS = ("cli", "evaluation", "models", "service", "strategies")
BUILD = "from setuptools.build_meta import build_wheel; build_wheel('dist')"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that the build neither reads nor leaves anything in the checkout's build/."""
    copy = tmp_path_factory.mktemp("packaging") / "source"
    built = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "results", "askwise.db*")
    shutil.copytree(ROOT, copy, ignore=built)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    done = subprocess.run([sys.executable, "-c", BUILD], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_exactly_the_files_of_the_five_parts(source, wheel):
    expected = {
        f"askwise/{path.relative_to(source).as_posix()}"
        for part in PARTS
        for path in (source / part).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    shipped = {name for name in wheel.namelist() if not Path(name).parts[0].endswith(".dist-info")}
    assert shipped == expected
    assert {f"askwise/{part}/py.typed" for part in PARTS} <= shipped


def test_every_package_folder_is_listed():
    """The wheel takes an unlisted one along as data, so the wheel's test would not notice."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {path.parent for part in PARTS for path in (ROOT / part).rglob("*.py")}
    packages = {".".join(["askwise", *folder.relative_to(ROOT).parts]) for folder in folders}
    assert set(project["tool"]["setuptools"]["packages"]) == packages
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []


def test_the_wheel_installs_the_command(wheel):
    (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
    assert "askwise = askwise.cli.__main__:run" in wheel.read(entry_points).decode()


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    assert not any(pin.url for pin in pins)
    for line in project["project"]["dependencies"] + project["dependency-groups"]["dev"]:
        wanted = Requirement(line)
        versions = [
            clause.version
            for pin in pins
            if pin.name == canonicalize_name(wanted.name)
            for clause in pin.specifier
        ]
        assert versions, f"{wanted.name} is not pinned: run `make constraints UPGRADE=`"
        assert all(version in wanted.specifier for version in versions), wanted
