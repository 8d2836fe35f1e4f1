"""The tokens and money that a stream has spent on language models, and the caps on them.

Each run writes its own total to the topic `NAME.usage`, so a record that is repeated counts once.
Under a cap, the most that a call can cost is written there before the call starts. Whoever reads
the topic later, after a crash or beside this run, therefore counts no less than was spent.
"""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from askwise.service.oracles.call.failures import Halt
from askwise.service.settings import Topics
from askwise.service.settings.settings import LlmSettings
from askwise.service.timer import Timer
from askwise.service.transports.base import Outgoing, Transport
from askwise.service.transports.reading import Tail

_UNCAPPED_SECONDS = 5.0  # between two records


class CapReached(Halt):
    pass


class Usage(NamedTuple):
    read: int = 0
    written: int = 0
    cost: float = 0.0

    @staticmethod
    def of(read: int, written: int, settings: LlmSettings) -> "Usage":
        for_reading, for_writing = settings.prices or (0.0, 0.0)
        return Usage(read, written, (read * for_reading + written * for_writing) / 1e6)

    @staticmethod
    def total(parts: Iterable["Usage"]) -> "Usage":
        return Usage(*map(sum, zip(*parts, strict=True)))

    def __str__(self) -> str:
        cost = f", costing {self.cost:,.{2 if self.cost >= 1 else 6}f}" if self.cost else ""
        return f"{self.read:,} input and {self.written:,} output tokens{cost}"


_RECORD = TypeAdapter(Usage)


class Meter:
    """Any thread may `settle`. The rest is for the thread that has the transport."""

    def __init__(self, transport: Transport, topics: Topics, settings: LlmSettings) -> None:
        self._transport, self._topic, self._settings = transport, topics.usage, settings
        transport.ensure_topics([topics.usage_spec])
        self._run, self._lock = uuid4().hex.encode(), threading.Lock()
        self._tail = Tail(transport, self._topic, {})
        self._others: dict[bytes | None, Usage] = {}
        self._held: list[Usage] = []
        self._is_capped = settings.max_tokens is not None or settings.max_cost is not None
        self._pause = Timer(0 if self._is_capped else _UNCAPPED_SECONDS)
        self.used = self._recorded = Usage()  # by this run
        self._read()

    @property
    def in_all(self) -> Usage:
        return Usage.total([self._own(), *self._others.values()])

    def reserve(self, most: Usage) -> bool:
        """False while it depends on the calls under way. Otherwise `settle` must follow."""
        if not self._is_capped:
            return True
        is_alone = not self._held
        if not (cap := self._passed_with(most)):
            with self._lock:
                self._held.append(most)
            try:
                self.record(at_once=True)
                self._read()  # another run may have reserved meanwhile
            except BaseException:
                self.settle(most, Usage())
                raise
            if not (cap := self._passed_with(Usage())):
                return True
            self.settle(most, Usage())
        if is_alone:
            spent = f"the stream has used {self.in_all}, and one more call might pass {cap}"
            raise CapReached(f"{spent}; raise it to go on")
        return False

    def settle(self, most: Usage, used: Usage) -> None:
        with self._lock:
            self.used = Usage.total([self.used, used])
            if self._is_capped:
                self._held.remove(most)

    def record(self, at_once: bool = False) -> None:
        if (own := self._own()) != self._recorded and (at_once or self._pause.is_due()):
            self._recorded = Usage(-1)  # a publish that fails may still get through
            self._transport.publish([Outgoing(self._topic, _RECORD.dump_json(own), self._run)])
            self._recorded = own

    def close(self) -> None:
        self._tail.close()

    def _own(self) -> Usage:
        with self._lock:
            return Usage.total([self.used, *self._held])

    def _read(self) -> None:
        for record in self._tail.read():
            if record.key != self._run:
                with suppress(ValidationError):
                    self._others[record.key] = _RECORD.validate_json(record.value or b"")

    def _passed_with(self, more: Usage) -> str | None:
        total, caps = Usage.total([self.in_all, more]), self._settings
        if caps.max_tokens is not None and total.read + total.written > caps.max_tokens:
            return f"--max-tokens {caps.max_tokens}"
        if caps.max_cost is not None and total.cost > caps.max_cost:
            return f"--max-cost {caps.max_cost:g}"
        return None
