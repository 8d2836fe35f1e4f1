"""The labelled file: each row with its own columns, its labels, and where those came from."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.errors import InputError
from askwise.service.files import OnProgress, ReadOptions, Row, Table, open_table
from askwise.service.files.writing import SUFFIXES, output_format, write_lines, write_table
from askwise.service.labelling.edits import OURS, Kept, WrittenRows, free_name, hashed
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.register import Register
from askwise.service.labelling.written_labels import label_number, written_labels
from askwise.service.operations.predict import KeptAnswers, label_cells, label_columns
from askwise.service.storage.output import OWN_STATE, Kind, Output

_ROWS_AT_ONCE = 2048
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?")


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

        if kind == "jsonl":
            write_lines(output, rows())
        else:
            write_table(output, _beside(own, label_columns(trained, keep_answers=True)), rows())
        self.folder.remember_output(self.path, names, written.hashes.tobytes())
        return tally

    def keep_edits(self, register: Callable[[], Register], ledger: Ledger) -> Kept | None:
        """Moves a file out of the way that was edited, or that another folder wrote."""
        path = self.path
        try:
            if not path.exists() or not path.stat().st_size or self.folder.wrote(path):
                return None
            kept = Kept(path.rename(free_name(path, "kept", path.suffix)))
        except OSError as error:
            raise InputError(f"cannot move {path} out of the way: {error.strerror}") from None
        with suppress(InputError, ValueError):  # it may be any file at all
            corrections = self._corrections(kept, register(), ledger)
            if corrections:
                kept.corrections = free_name(path, "corrections", ".jsonl")
                write_lines(Output(kept.corrections, OWN_STATE), corrections)
            kept.corrected = len(corrections)
        return kept

    def _corrections(self, kept: Kept, register: Register, ledger: Ledger) -> list[Json]:
        """An edited row judges all the labels that its output had."""
        (names, rows), labels = self.folder.last_output(), ledger.labels.current
        shown = frozenset(n for name in names if (n := label_number(name, ledger)) is not None)
        edits: dict[int | None, Json] = {}
        for id_, given in WrittenRows(rows).edits(kept.path):
            numbers = {label_number(name, ledger) for name in given}
            if id_ is None or None in numbers:
                kept.unmatched += 1
                continue
            pairs = zip(labels.names, labels.numbers, strict=True)
            edits[id_] = {name: n in numbers for name, n in pairs if n in shown | numbers}
        corrections = []
        for _, row, _ in self._rows() if edits else ():
            ids = row.id, (row := register.enter(row)[0]).id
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
            entered = [register.enter(row)[0] for _, row, _ in batch]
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
                yield ours["id"], record, {name: ours[name] for name in OURS if name in ours}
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
