"""A ledger written out as its accepted entries, and how such a dump lies in a journal.

A `Head` record stands for all that came before it, and `Part` records after it carry the text.
Whoever has read the journal up to the head has that state already, and passes over both. Whoever
finds the head at the journal's beginning gathers the parts, and uses them only if they are whole.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from askwise.service.core.state.entries import (
    FORMAT_VERSION,
    Entry,
    Estimated,
    Excluded,
    Probed,
    Unreadable,
    encode_entry,
)
from askwise.service.core.state.ledger import Accepted, Ledger, Outcome
from askwise.service.storage.migration import DROPPED, read_entry

_PREFIX = re.compile(rb'\{"v":(\d+),"dump":')
_ENVELOPE_BYTES = 200
_CHARACTER_BYTES = 4  # at most, even once it is escaped


@dataclass(frozen=True, kw_only=True)
class Head:
    dump: Literal["head"] = "head"
    backup: str | None = None  # the id of the backup that is being restored


@dataclass(frozen=True, kw_only=True)
class Part:
    dump: Literal["part"] = "part"
    head: int  # the offset of its head
    at: int  # where its text lies in the whole, in characters
    length: int  # of the whole
    text: str


@dataclass(frozen=True, kw_only=True)
class Filler:
    """Takes up an offset, so that a restored journal goes on beyond those of its dump."""

    dump: Literal["filler"] = "filler"


_RECORD: TypeAdapter[Head | Part | Filler] = TypeAdapter(
    Annotated[Head | Part | Filler, Field(discriminator="dump")]
)


def is_of_dump(record: bytes | None) -> bool:
    found = _PREFIX.match(record or b"")
    return found is not None and int(found[1]) <= FORMAT_VERSION


def encode_dump_record(record: Head | Part | Filler) -> bytes:
    return to_json({"v": FORMAT_VERSION, **_RECORD.dump_python(record)})


def decode_dump_record(record: bytes | None) -> Head | Part | Filler | None:
    try:
        return _RECORD.validate_json(record) if record and is_of_dump(record) else None
    except ValidationError:
        return None


def dump_text(accepted: Iterable[Accepted], offset: int, time: int) -> str:
    """The ledger's offset and time, and then a line for each entry that begins with its own."""
    lines = (f"{each.offset} {each.time} {encode_entry(each.entry).decode()}" for each in accepted)
    return "\n".join([f"{offset} {time}", *lines])


def records_in(text: str) -> Iterator[tuple[int, int, bytes]]:
    """Each entry's offset, time and stored form."""
    for line in text.split("\n")[1:]:
        offset, time, record = line.split(" ", 2)
        yield int(offset), int(time), record.encode()


def fold_again(ledger: Ledger, offset: int, time: int, entry: Entry | Unreadable) -> None:
    """Folds an entry that was accepted once. Raises ValueError if it is not now.

    A measurement may be refused, as it names rows of a log that another release numbered.
    """
    outcome = ledger.fold(offset, time, entry)
    may_go = entry is DROPPED or isinstance(entry, Probed | Estimated | Excluded)
    if outcome is not Outcome.ACCEPTED and not may_go:
        cause = entry.cause if isinstance(entry, Unreadable) else outcome
        raise ValueError(f"entry {offset} is not accepted: {cause}")


def fold_dump(text: str, ledger: Ledger) -> None:
    """Into a new ledger. Raises ValueError if the text is damaged."""
    for offset, time, record in records_in(text):
        fold_again(ledger, offset, time, read_entry(record, time, ledger))
    ledger.offset, ledger.time = map(int, text.partition("\n")[0].split(" "))


def parts_of(text: str, head: int, record_bytes: int) -> Iterator[bytes]:
    size = (record_bytes - _ENVELOPE_BYTES) // _CHARACTER_BYTES
    for at in range(0, len(text), size):
        yield encode_dump_record(
            Part(head=head, at=at, length=len(text), text=text[at : at + size])
        )


class Gathering:
    """The parts of one head. Any may come twice, and other records may lie between them."""

    def __init__(self, head: int) -> None:
        self._head, self._pieces, self._length = head, list[str](), 0

    def add(self, record: bytes | None) -> str | None:
        """Returns the text once it is whole."""
        part = decode_dump_record(record)
        if not isinstance(part, Part) or part.head != self._head or part.at > self._length:
            return None
        self._pieces.append(part.text[self._length - part.at :])
        self._length += len(self._pieces[-1])
        return "".join(self._pieces) if self._length == part.length else None
