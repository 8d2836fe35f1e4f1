import logging
import signal

import pytest


@pytest.fixture(autouse=True)
def as_a_command(tmp_path, monkeypatch):
    """A sitting in this process takes over its signals and its logging."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    level = logging.getLogger("askwise").level
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    logging.getLogger("askwise").setLevel(level)
    for number, handler in handlers.items():
        signal.signal(number, handler)
