"""Commands that run a worker must limit BLAS before their flags make NumPy load."""

import os
import subprocess
import sys

import pytest

# Without labels, a command stops once it has read its flags and loaded the worker.
REPORT = """
import os

from threadpoolctl import threadpool_info

from askwise.cli.main import main

try:
    main()
finally:
    print(os.environ["OMP_NUM_THREADS"], max(each["num_threads"] for each in threadpool_info()))
"""
WORKERS = [["serve", "--http", "off"], ["label", "tickets.csv", "--http", "off"]]


def threads_after(command, folder, **variables):
    """The number that is set, and the most that a loaded library uses."""
    (folder / "tickets.csv").write_text("text\nI was charged twice\n")
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    ended = subprocess.run(
        [sys.executable, "-c", REPORT, *command],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "--labels" in ended.stderr
    return ended.stdout.split()[-2:]


@pytest.mark.slow
@pytest.mark.parametrize("command", WORKERS, ids=lambda command: command[0])
def test_a_worker_has_one_blas_thread(command, tmp_path):
    assert threads_after(command, tmp_path) == ["1", "1"]


@pytest.mark.slow
def test_the_users_own_number_of_threads_holds(tmp_path):
    assert threads_after(WORKERS[0], tmp_path, OMP_NUM_THREADS="3")[0] == "3"
