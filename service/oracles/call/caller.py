"""Running the user's function where it can hang without holding anything up, and checking it."""

import asyncio
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from copy import deepcopy
from typing import TypeAlias

import numpy as np
from prometheus_client import CollectorRegistry

from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, did_you_mean, quoted
from askwise.service.oracles.call.failures import Again, WrongReturn, redacted
from askwise.service.serialization.queries import QueryFields, is_single

Function: TypeAlias = Callable[[QueryFields], object]


class Service(ABC):
    """Stands in for a function, and has a say in each try. These run on the oracle's thread."""

    @abstractmethod
    def prepare(self, query: QueryFields, again: Again | None) -> Function | None:
        """The function for one try, or None if it must wait. `again` is the last that it raised."""

    @abstractmethod
    def tend(self) -> None:
        """Called often, also when no call is due."""

    @abstractmethod
    def show_in(self, registry: CollectorRegistry) -> None:
        """Adds its own metrics."""


class Call:
    """One try. Its future holds a checked verdict, or whatever was raised."""

    def __init__(self) -> None:
        self.future: Future[Annotation] = Future()
        self.cancelled: Future[None] = Future()

    def cancel(self) -> None:
        """Stops an async function. A plain one cannot be stopped, and may yet return."""
        self.cancelled.set_result(None)


class Caller:
    """Each call has a daemon thread. Coroutines share one loop, as async clients need."""

    def __init__(self, function: Function | Service) -> None:
        if not isinstance(function, Service):
            _require_one_argument(function)
        self._function = function
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()

    def start(self, query: QueryFields, again: Again | None) -> Call | None:
        """None if it must wait."""
        own, call = self._function, Call()
        if (function := own.prepare(query, again) if isinstance(own, Service) else own) is None:
            return None
        try:
            threading.Thread(target=self._run, args=(function, query, call), daemon=True).start()
        except RuntimeError as error:  # hung calls have used up the threads
            call.future.set_exception(error)
        return call

    def tend(self) -> None:
        if isinstance(self._function, Service):
            self._function.tend()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run_loop(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    def _run(self, function: Function, query: QueryFields, call: Call) -> None:
        try:
            value = function(deepcopy(query))
            if inspect.isawaitable(value):
                task = asyncio.run_coroutine_threadsafe(_outcome(value), self._loop)
                call.cancelled.add_done_callback(lambda _: task.cancel())
                value = task.result().result()
            value = [value] if isinstance(value, str) and is_single(query) else value
            call.future.set_result(checked(value, query["label_set"]))
        except BaseException as error:  # sys.exit() in the function is a failure like any other
            call.future.set_exception(error)


async def _outcome(awaitable: Awaitable[object]) -> Future[object]:
    """Catches everything, since SystemExit in a task would end the loop."""
    outcome = Future[object]()
    try:
        outcome.set_result(await awaitable)
    except BaseException as error:
        outcome.set_exception(error)
    return outcome


def _require_one_argument(function: Function) -> None:
    try:
        inspect.signature(function).bind({})
    except TypeError as error:
        raise InputError(f"the function must take one argument, the query: {error}") from None
    except ValueError:  # a compiled function may have no signature
        pass


def checked(value: object, label_set: Sequence[str]) -> Annotation:
    """What the function returned, with names spelt as in `label_set`."""
    if value is None:
        return None
    names = {label_key(name): name for name in label_set}
    if isinstance(value, Mapping):
        return _judged(value, names) or None  # a dict that judges nothing is a skip
    if isinstance(value, list | tuple | set | frozenset):
        present = {_spelt(name, names) for name in value}
        return [name for name in label_set if name in present]
    wanted = "a list of label names, a dict of judged labels, or None"
    raise WrongReturn(f"a value of type {type(value).__name__}; it must be {wanted}")


def _judged(value: Mapping[object, object], names: Mapping[str, str]) -> dict[str, bool]:
    judged: dict[str, bool] = {}
    for given, applies in value.items():
        name = _spelt(given, names)
        if applies is None:
            continue
        if not isinstance(applies, int | np.bool_ | np.integer) or applies not in (0, 1):
            kind = type(applies).__name__
            raise WrongReturn(f"a value of type {kind} for {name!r}; it must be True or False")
        if judged.setdefault(name, bool(applies)) != applies:
            raise WrongReturn(f"both True and False for {name!r}")
    return judged


def _spelt(given: object, names: Mapping[str, str]) -> str:
    if not isinstance(given, str):
        raise WrongReturn(f"a label name of type {type(given).__name__}; it must be a str")
    if (name := names.get(label_key(given))) is None:
        hint = did_you_mean(given, list(names.values()))
        raise WrongReturn(f"the unknown label {quoted(redacted(given))}{hint}")
    return name
