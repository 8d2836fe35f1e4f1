"""One bounded search for words in the instances topic, from the end backwards."""

import re
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import to_json

from askwise.service.core.instance import MAX_DEPTH, Instance, Json
from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.instances import InstanceReader
from askwise.service.transports.base import Record, Transport, size_of
from askwise.service.transports.reading import Rereading

MOST_ROWS, MOST_BYTES, MOST_SECONDS = 200_000, 100_000_000, 5.0
MOST_FOUND, MOST_FOUND_BYTES = 50, 2_000_000
# A topic can only be read forwards, so it is read in windows, each older and wider than the last.
_FIRST_WINDOW, _WIDENING = 64, 8
_ROWS_IN_A_TURN = 200  # after which the threads that serve annotators get the interpreter
_TERM = re.compile(r'(-?)(?:["“”„]([^"“”„]*)["“”„]?|(\S+))')
_ACCENTS = re.compile("[\u0300-\u036f]")

Span = tuple[int, int, int]  # a partition, its first offset, and the one past its last


def plain(text: str) -> str:
    """Without letter case, accents or runs of spaces."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class Words:
    """A part of a word matches too, which serves for endings, compounds and unspaced scripts."""

    wanted: tuple[str, ...]
    unwanted: tuple[str, ...]

    @staticmethod
    def read(typed: str) -> "Words":
        """Quotes keep a phrase together, and a minus before a term rules it out."""
        terms = [(minus, plain(phrase or word)) for minus, phrase, word in _TERM.findall(typed)]
        wanted = tuple(term for minus, term in terms if term and not minus)
        return Words(wanted, tuple(term for minus, term in terms if term and minus))

    def __bool__(self) -> bool:
        return bool(self.wanted or self.unwanted)

    def match(self, instance: Json) -> bool:
        """By its `meta` too. An id matches only whole, as a made-up one has letters by chance."""
        if self.wanted == (plain(str(instance["id"])),):
            return True
        meta = _strings(instance.get("meta"), numbers=True)
        return self.are_in(" \0 ".join([searched_text(instance, numbers=True), *meta]))

    def are_in(self, text: str) -> bool:
        has = plain(text).__contains__
        return all(map(has, self.wanted)) and not any(map(has, self.unwanted))


def searched_text(instance: Json, numbers: bool = False) -> str:
    """Its text, and the strings among its named features. It may not have been checked yet."""
    features = instance.get("features")
    parts = [instance.get("text"), features if isinstance(features, dict) else None]
    return " \0 ".join(_strings(parts, numbers))  # no phrase runs from one into the next


def _strings(value: object, numbers: bool, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) or (numbers and isinstance(value, int | float)):
        yield str(value)
    elif isinstance(value, dict | list) and depth <= MAX_DEPTH:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, numbers, depth + 1)


class Found(NamedTuple):
    instance: Instance
    sent: bytes  # as an example must carry it, for the workers to read the same instance
    timestamp: int


class Search:
    """It ends with the record in which it passes a bound. `left` is then what it did not read."""

    def __init__(
        self, reader: InstanceReader, words: Words, is_waiting: Callable[[Instance, int], bool]
    ) -> None:
        """`is_waiting` is given an instance and its record's timestamp."""
        if not words.wanted:
            raise InputError("give a word to search for")
        self._reader, self._words, self._is_waiting = reader, words, is_waiting
        self._deadline = time.monotonic() + MOST_SECONDS
        self._bytes = 0
        self.found: list[Found] = []  # the newest matches, newest first
        self.matches: set[str] = set()
        self.rows = 0
        self.unreadable = 0  # records and instances
        self.with_words = 0
        self.without_id = 0
        self.left: list[Span] = []

    def run(self, transport: Transport, topic: str, spans: Sequence[Span] | None = None) -> None:
        """Through the whole topic, or else the `spans` that an earlier search left."""
        starts, ends = transport.start_offsets(topic), transport.end_offsets(topic)
        spans = [(p, 0, end) for p, end in ends.items()] if spans is None else spans
        held = ((p, max(a, starts.get(p, 0)), min(b, ends.get(p, 0))) for p, a, b in spans)
        self.left = [(p, a, b) for p, a, b in held if a < b]
        width = _FIRST_WINDOW
        while self.left and not self._is_spent():
            with closing(Rereading(transport, topic, lambda: None)) as reading:
                reading.add(self._take_window(width))
                self._read(reading)
                self.left += [(p, rest.start, rest.stop) for p, rest in reading.left.items()]
            width *= _WIDENING

    def _is_spent(self) -> bool:
        is_late = time.monotonic() >= self._deadline
        return is_late or self.rows >= MOST_ROWS or self._bytes >= MOST_BYTES

    def _take_window(self, width: int) -> Mapping[int, range]:
        window, older = dict[int, range](), list[Span]()
        for partition, start, stop in sorted(self.left, reverse=True):
            if partition not in window:
                window[partition] = range(max(start, stop - width), stop)
                stop = window[partition].start
            if start < stop:
                older.append((partition, start, stop))
        self.left = older
        return window

    def _read(self, reading: Rereading) -> None:
        while reading and not self._is_spent():
            partitions, records = len(reading.left), reading.poll()
            for place, record in enumerate(records):
                if self._is_spent():
                    reading.put_back(records[place:])
                    return
                self._look_in(record)
            if len(reading.left) < partitions:
                reading.close()  # or it would go on fetching the partition that is done

    def _look_in(self, record: Record) -> None:
        self._bytes += size_of(record)
        if record.value is None:
            return
        try:
            items = self._reader.items(record)
        except Rejected:
            self.unreadable += 1
            return
        for index, item in enumerate(items):
            try:
                self._consider(item, record, index)
            except Rejected:
                self.unreadable += 1
            if not self.rows % _ROWS_IN_A_TURN:
                time.sleep(0)

    def _consider(self, item: object, record: Record, index: int) -> None:
        """Only a match is checked whole, which takes several times as long as matching."""
        self.rows += 1
        value = self._reader.fields.standard(item)
        if not isinstance(value, dict) or value.get("text") is value.get("features") is None:
            raise Rejected("invalid_instance", "an instance needs features or text")
        self.without_id += value.get("id") is None
        text = searched_text(value)
        self.with_words += bool(text)
        if not self._words.are_in(text):
            return
        instance = self._reader.instance(value, record, index)
        if instance.id not in self.matches and self._is_waiting(instance, record.timestamp):
            self.matches.add(instance.id)
            self._keep(instance, item, record.timestamp)

    def _keep(self, instance: Instance, item: object, timestamp: int) -> None:
        found = self.found
        if len(found) == MOST_FOUND and timestamp <= found[-1].timestamp:
            return
        # The workers apply the field settings to an example too, and some would take it apart.
        own: Json = instance.to_json()
        again = self._reader.fields.standard(own)
        survives = isinstance(again, dict) and all(again.get(k) == v for k, v in own.items())
        found.append(Found(instance, to_json(own if survives else item), timestamp))
        found.sort(key=lambda each: -each.timestamp)
        del found[MOST_FOUND:]
        while len(found) > 1 and sum(len(each.sent) for each in found) > MOST_FOUND_BYTES:
            found.pop()
