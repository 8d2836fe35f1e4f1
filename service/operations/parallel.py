"""One function over many batches, in a process for each core."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from askwise.service.errors import AskwiseError
from askwise.service.process import deaf_children

_Kept = TypeVar("_Kept")
_Given = TypeVar("_Given")
_Result = TypeVar("_Result")

_MOST_PROCESSES = 8  # the one that reads and writes cannot keep more of them busy


def on_every_core(
    work: Callable[[_Given], _Result], tasks: Iterable[tuple[_Kept, _Given]], alone: int | None
) -> Generator[tuple[_Kept, _Result], None, None]:
    """Each task with its result in place of its second part, in order. Close it after use.

    The first `alone` tasks are done in this process, and with None all are. The other processes
    are forks, which share the model's memory and take no time to start. Only Linux forks safely.
    """
    tasks = iter(tasks)
    yield from ((kept, work(given)) for kept, given in islice(tasks, alone))
    if (first := next(tasks, None)) is None:
        return
    tasks = chain([first], tasks)
    if (count := _processes()) == 1:
        yield from ((kept, work(given)) for kept, given in tasks)
        return
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        idle, busy = _forks(work, count, stack), deque[tuple[_Kept, Connection]]()
        for kept, given in tasks:
            done = None
            if not idle:
                earlier, pipe = busy.popleft()
                done, idle = (earlier, _result(pipe)), [pipe]
            with suppress(OSError):  # `_result` tells
                (pipe := idle.pop()).send(given)
            busy.append((kept, pipe))
            if done:
                yield done
        for kept, pipe in busy:
            yield kept, _result(pipe)


def _processes() -> int:
    if sys.platform != "linux":
        return 1
    from joblib import cpu_count  # which knows of a container's limit

    return min(int(cpu_count()), _MOST_PROCESSES)


def _forks(work: Callable[[Any], object], count: int, stack: ExitStack) -> list[Connection]:
    """A pool of the standard library would hang if one of its processes was killed."""
    pipes: list[Connection] = []
    with deaf_children():
        for _ in range(count):
            ours, theirs = Pipe()
            pipes.append(stack.enter_context(ours))
            child = get_context("fork").Process(target=_serve, args=(work, theirs, pipes))
            with theirs:
                child.start()
            stack.callback(child.join)
            stack.callback(child.kill)
    return pipes


def _serve(work: Callable[[Any], object], pipe: Connection, others: Sequence[Connection]) -> None:
    for other in others:  # so that the pipe ends when the parent does
        other.close()
    with suppress(EOFError, OSError):
        while True:
            given = pipe.recv()
            try:
                result = work(given)
            except Exception as error:
                result = AskwiseError(f"a batch of rows failed: {type(error).__name__}: {error}")
            pipe.send(result)


def _result(pipe: Connection) -> Any:
    try:
        result = pipe.recv()
    except (EOFError, OSError):
        raise AskwiseError("one of the processes was killed, perhaps for lack of memory") from None
    if isinstance(result, AskwiseError):
        raise result
    return result
