"""The labelled file: each row with its own columns, its labels, and where those came from.

What the user did to it is kept, and the labels that they changed are found. For that the folder
remembers each written row by hashes alone, so that it holds no further text.
"""

import re
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import count, islice
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import label_key
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.errors import InputError
from askwise.service.files import OnProgress, ReadOptions, Row, Table, open_table
from askwise.service.files.columns.names import PROBABILITY_PREFIX, is_ours
from askwise.service.files.writing import SUFFIXES, output_format, write_lines, write_table
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.report import ReportFiles
from askwise.service.labelling.rows import Register, written_labels
from askwise.service.operations.predict import KeptAnswers, label_cells, label_columns
from askwise.service.storage.output import OWN_STATE, Kind, Output

_ROWS_AT_ONCE = 2048
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?")
_OURS = ("labels", "provenance", "probabilities", "unsure")


def destination(file: Path, out: Path | None) -> Path:
    """Checked before the work starts. No two files of a folder have the same default."""
    if out is None and file.suffix.lower() in SUFFIXES:
        out = file.with_suffix(f".labelled{file.suffix}")
    out = out or file.with_name(f"{file.name}.labelled.csv")
    output_format(out)
    if out.exists() and out.samefile(file):
        raise InputError(f"--out {out} would replace the file that is being labelled")
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(f"--out {out} must be a file in a folder that exists")
    return out


@dataclass
class Kept:
    """An output that was moved out of the way."""

    path: Path
    corrections: Path | None = None
    corrected: int = 0
    unmatched: int = 0  # edited rows that cannot be offered as corrections


@dataclass
class Tally:
    sources: Counter[str] = field(default_factory=Counter)
    orphans: int = 0  # answers whose rows were edited or removed


@dataclass(frozen=True)
class _Number:
    """A negative number as it was written. As text, it would be guarded like a formula."""

    written: str

    def __str__(self) -> str:
        return self.written

    def __float__(self) -> float:  # by which the csv module knows a number
        return float(self.written.replace(",", "."))


@dataclass(frozen=True)
class LabelledFile:
    file: Path
    reading: ReadOptions
    path: Path
    folder: Folder
    top_probabilities: int
    reports: ReportFiles

    def write(
        self, register: Register, ledger: Ledger, trained: Trained, progress: OnProgress
    ) -> Tally:
        """Call `keep_edits` first."""
        tally, names, kind = Tally(), trained.labels.names, output_format(self.path)
        top = self.top_probabilities if kind == "jsonl" else len(names)
        output = Output(self.path, Kind("as this command wrote it", self.folder.wrote))
        own = {} if kind == "jsonl" else self._own_columns(typed=kind == "parquet")
        written = WrittenRows()

        def rows() -> Iterator[Json]:
            for id_, record, ours in self._labelled(
                register, ledger, trained, top, tally, progress
            ):
                if kind != "jsonl":
                    record = {name: _cell(record.get(name), own[name], kind) for name in own}
                    ours = label_cells(ours)
                written.add(row := _beside(record, ours), id_)
                yield row

        self.reports.remove()
        if kind == "jsonl":
            write_lines(output, rows())
        else:
            write_table(output, _beside(own, label_columns(trained, keep_answers=True)), rows())
        self.folder.remember_output(self.path, names, written.hashes.tobytes())
        return tally

    def keep_edits(self, register: Register, ledger: Ledger) -> Kept | None:
        """Moves a file out of the way that was edited, or that another folder wrote."""
        path = self.path
        try:
            if not path.exists() or not path.stat().st_size or self.folder.wrote(path):
                return None
            self.reports.remove()
            kept = Kept(path.rename(free_name(path, "kept", path.suffix)))
        except OSError as error:
            raise InputError(f"cannot move {path} out of the way: {error.strerror}") from None
        with suppress(InputError, ValueError):  # it may be any file at all
            corrections = self._corrections(kept, register, ledger)
            if corrections:
                kept.corrections = free_name(path, "corrections", ".jsonl")
                write_lines(Output(kept.corrections, OWN_STATE), corrections)
            kept.corrected = len(corrections)
        return kept

    def _corrections(self, kept: Kept, register: Register, ledger: Ledger) -> list[Json]:
        """An edited row judges all the labels that its output had."""
        (names, rows), labels = self.folder.last_output(), ledger.labels.current
        shown = frozenset(
            n for name in names if (n := ledger.labels.latest_number(name)) is not None
        )
        edits: dict[int | None, Json] = {}
        for id_, given in WrittenRows(rows).edits(kept.path):
            numbers = {ledger.labels.latest_number(name) for name in given}
            if id_ is None or None in numbers:
                kept.unmatched += 1
                continue
            pairs = zip(labels.names, labels.numbers, strict=True)
            edits[id_] = {name: n in numbers for name, n in pairs if n in shown | numbers}
        corrections = []
        for _, row, _ in self._rows() if edits else ():
            ids = row.id, (row := register.enter(row)).id
            if not any(map(ledger.erased.bars, ids)) and (
                judged := edits.pop(hashed(row.id), None)
            ):
                corrections.append({"instance": row.instance, "labels": judged})
        kept.unmatched += len(edits)
        return corrections

    def _labelled(
        self,
        register: Register,
        ledger: Ledger,
        trained: Trained,
        top: int,
        tally: Tally,
        progress: OnProgress,
    ) -> Iterator[tuple[str, Json, Json]]:
        answers, rows = KeptAnswers(ledger, trained, top), self._rows(progress)
        orphans = {id_ for id_, each in ledger.examples.by_id.items() if each.consensus.judged}
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            entered = [register.enter(row) for _, row, _ in batch]
            instances = [Instance.from_json(row.instance) for row in entered]
            table, numbers = batch[0][0], ledger.labels.current.by_name
            written = {}
            for at, row in enumerate(entered):
                if said := written_labels(row, table, ledger)[0]:
                    present = frozenset(numbers[name] for name in said if said[name])
                    written[at] = Judgement(present, frozenset(map(numbers.__getitem__, said)))
            for (_, _, record), ours in zip(batch, answers.rows(instances, written), strict=True):
                orphans.discard(ours["id"])
                tally.sources[ours["provenance"]["source"]] += 1
                yield ours["id"], record, {name: ours[name] for name in _OURS if name in ours}
        tally.orphans = len(orphans)

    def _rows(self, progress: OnProgress | None = None) -> Iterator[tuple[Table, Row, Json]]:
        """Each row with its record as written. ARFF and LIBSVM have only the instance."""
        records = deque[Json]()
        reading = replace(self.reading, on_open=None, on_record=records.append, row_a_record=True)
        with open_table(self.file, reading, progress) as table:
            for row in table.rows:
                yield table, row, records.popleft() if records else row.instance

    def _own_columns(self, typed: bool) -> dict[str, type]:
        kinds: dict[str, set[type]] = {}
        for table, _, record in self._rows():
            if table.format in ("csv", "tsv") or (table.format == "xlsx" and not typed):
                return {name: str for name, _ in table.columns}
            for name, value in record.items():
                kinds.setdefault(name, set()).update(() if value in (None, "") else [_kind(value)])
        return {
            name: int if found == {int} else float if found and found <= {int, float} else str
            for name, found in kinds.items()
        }


def _beside(own: Json, ours: Json) -> Json:
    """A column of the file keeps its name, and ours makes way."""
    both = dict(own)
    for name, value in ours.items():
        while name in both:
            name = f"askwise:{name}"
        both[name] = value
    return both


def _kind(value: object) -> type:
    """A long integer, such as an id, would be rounded as a number."""
    return str if type(value) is int and abs(value) > 2**53 else type(value)


def _cell(value: object, kind: type, format: str) -> object:
    if value is None or (value == "" and kind is not str):
        return None
    if isinstance(value, str):
        return _Number(value) if format == "csv" and _NEGATIVE_NUMBER.fullmatch(value) else value
    is_number = _kind(value) in (int, float) and (kind is not str or format == "csv")
    return value if is_number else to_json(value).decode()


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
        if not is_ours(name) and name.rpartition(":")[2] not in _OURS and value is not None
        if (text := str(value).strip())
    ]
    return hashed(own, probabilities), hashed(max(own, key=len, default=""), probabilities)
