"""A process's log, and its quiet stop on Ctrl-C, SIGTERM and SIGHUP, even without a terminal."""

import io
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # signals are handled before anything slow is imported
    from askwise.service.settings import Settings

_HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none
_STILL_STOPPING = b"\nStill stopping, so that nothing is lost. One more Ctrl-C gives that up.\n"
_GIVEN_UP = b"\nStopped early, so the output may be missing or old. Saved answers are kept.\n"

_received: list[int] = []  # the signals that have interrupted this process


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        line = {
            "time": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(settings: "Settings") -> None:
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonLines() if settings.log_format == "json" else plain)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("askwise").setLevel(settings.log_level.upper())


class _Interrupt(KeyboardInterrupt):
    """If a plain one passes through `exec`, Python ends with SIGINT, whatever the signal was."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Around a program: a signal unwinds it as Ctrl-C does, and it exits with 128 + the signal."""
    _handle(_interrupt)
    sys.unraisablehook = _interrupt_again
    try:
        yield
    except BaseException as error:  # a library may have made another error of the KeyboardInterrupt
        if not _received or (isinstance(error, SystemExit) and not error.code):
            raise
        sys.exit(128 + _received[0])
    finally:
        _handle(signal.SIG_DFL)


def stop_on_signals(stop: threading.Event | None = None) -> threading.Event:
    """An event that the first signal sets. The second gets a warning, and the third interrupts."""
    event, count = stop or threading.Event(), 0

    def handle(number: int, _: object) -> None:
        nonlocal count
        if count and number == _HANGUP:  # the terminal and the shell each send one
            return
        count += 1
        if count == 1:
            # Setting it here could deadlock, if the signal interrupted a wait on the same event.
            threading.Thread(target=event.set).start()
            return
        with suppress(OSError):  # past sys.stderr, which the signal may have interrupted
            os.write(2, _STILL_STOPPING if count == 2 else _GIVEN_UP)
        if count > 2:
            _handle(signal.SIG_DFL)
            _interrupt(number, None)

    _handle(handle)
    if _received:  # a library has swallowed the interrupt
        raise _Interrupt
    return event


@contextmanager
def deaf_children() -> Iterator[None]:
    """Processes started within get no signal from the terminal, so their parent must end them."""
    if _HANGUP is None:
        yield
        return
    from multiprocessing import resource_tracker

    numbers = signal.SIGINT, signal.SIGTERM, _HANGUP
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        resource_tracker.ensure_running()  # now, since starting it unblocks signals
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def outlive_the_terminal() -> None:
    """Messages that nobody can read any more are dropped, so that the work is still finished."""
    if _HANGUP is None:
        return
    if sys.stdout and sys.stdout.isatty():  # a pipe or a file gets results, and may fail
        sys.stdout = _Unfailing.like(sys.stdout)
    if sys.stderr:
        sys.stderr = _Unfailing.like(sys.stderr)


class _Unfailing(io.FileIO):
    @classmethod
    def like(cls, stream: Any) -> io.TextIOWrapper:
        raw = cls(stream.fileno(), "w", closefd=False)
        return io.TextIOWrapper(
            io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
        )

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _handle(handler: Callable[[int, Any], None] | signal.Handlers) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handler)
    if _HANGUP and signal.getsignal(_HANGUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(_HANGUP, handler)


def _interrupt(number: int, _: object) -> None:
    """A repeat does not break into the cleaning up, unless it is at least the third."""
    _received.append(number)
    if len(_received) != 2:
        raise _Interrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python only prints what is raised in a finalizer, and would carry on."""
    if lost.exc_type is _Interrupt and _received:
        threading.Timer(0.01, os.kill, [os.getpid(), _received.pop()]).start()
    elif not _received:  # or else it comes from an object that the interrupt left half made
        sys.__unraisablehook__(lost)
