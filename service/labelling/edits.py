"""Keeping what the user did to the labelled file, and finding the labels that they changed.

The folder remembers each written row by hashes alone, so that it holds no further text.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.settings import label_key
from askwise.service.files import ReadOptions, open_table
from askwise.service.files.columns.names import PROBABILITY_PREFIX, is_ours

OURS = ("labels", "provenance", "probabilities", "unsure")


@dataclass
class Kept:
    """An output that was moved out of the way."""

    path: Path
    corrections: Path | None = None
    corrected: int = 0
    unmatched: int = 0  # edited rows that cannot be offered as corrections


class WrittenRows:
    """For each row of an output: how it is known again, its labels, and its id in the stream.

    A spreadsheet sorts rows and respells ids, dates and numbers. So a row is known by all its
    cells, or else by the longest. Its probabilities tell it from that row of another output,
    whose other labels are no edit.
    """

    def __init__(self, stored: bytes = b"") -> None:
        self.hashes = array("Q", stored)

    def add(self, row: Json, id_: str) -> None:
        self.hashes.extend([*_keys(row), _labels_hash(_labels(row)), hashed(id_)])

    def edits(self, path: Path) -> Iterator[tuple[int | None, list[str]]]:
        """The labels of each row that has others than were written, with the hash of its id."""
        written = defaultdict[int, set[tuple[int, int]]](set)
        for exact, loose, labels, id_ in zip(*[iter(self.hashes)] * 4, strict=True):
            written[exact].add((labels, id_))
            written[loose].add((labels, id_))
        for row in _records(path):
            found = next((written[key] for key in _keys(row) if key in written), None)
            if found and all(before != _labels_hash(_labels(row)) for before, _ in found):
                ids = {id_ for _, id_ in found}
                yield ids.pop() if len(ids) == 1 else None, _labels(row)


def free_name(path: Path, word: str, suffix: str) -> Path:
    names = (f"{path.stem}.{word}{f'-{n}' * (n > 1)}{suffix}" for n in count(1))
    return next(each for each in map(path.with_name, names) if not each.exists())


def hashed(*values: object) -> int:
    return int.from_bytes(blake2b(to_json(values), digest_size=8).digest())


def _records(path: Path) -> Iterator[Json]:
    """As they are written, whatever a reader would take their columns for."""
    records = deque[Json]()
    reading = ReadOptions(text_column=["1-"], on_record=records.append, row_a_record=True)
    with open_table(path, reading) as table:
        for _ in table.rows:
            yield records.popleft()


def _ours(row: Json, name: str) -> object:
    """Where the user's file has a column of that name, ours has made way."""
    while f"askwise:{name}" in row:
        name = f"askwise:{name}"
    return row.get(name)


def _labels(row: Json) -> list[str]:
    labels = _ours(row, "labels") or ""
    names = labels if isinstance(labels, list) else str(labels).split("|")
    return [name for each in names if (name := str(each).strip())]


def _labels_hash(names: Iterable[str]) -> int:
    return hashed(sorted(set(map(label_key, names))))


def _keys(row: Json) -> tuple[int, int]:
    nested = _ours(row, "probabilities")
    shares = [value for name, value in row.items() if name.startswith(PROBABILITY_PREFIX)]
    shares += nested.values() if isinstance(nested, Mapping) else ()
    probabilities = sorted(float(str(each or 0).replace(",", ".")) for each in shares)
    own = [
        text
        for name, value in row.items()
        if not is_ours(name) and name.rpartition(":")[2] not in OURS and value is not None
        if (text := str(value).strip())
    ]
    return hashed(own, probabilities), hashed(max(own, key=len, default=""), probabilities)
