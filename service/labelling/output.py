"""The labelled file: each row with its own columns, its labels, and where those came from.

What the user did to it is kept, and the labels that they changed are found. For that the folder
remembers each written row by hashes alone, so that it holds no further text.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import count, islice
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import label_key
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.errors import InputError
from askwise.service.files import OnProgress, ReadOptions, Row, Table, open_table
from askwise.service.files.columns.names import PROBABILITY_PREFIX, PROVENANCE_PREFIX, is_ours
from askwise.service.files.columns.values import as_cell
from askwise.service.files.opening import FORMATS, format_of, open_records
from askwise.service.files.table import Added, Cells, as_list
from askwise.service.files.writing import WRITTEN, give_back, is_nested, output_format, write_lines
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.report import ReportFiles
from askwise.service.labelling.rows import Register, written_labels
from askwise.service.operations.predict import KeptAnswers, label_columns, scored
from askwise.service.storage.output import OWN_STATE, Kind, Output

_ROWS_AT_ONCE = 2048
_BLANK = {"provenance": {"source": "blank"}, f"{PROVENANCE_PREFIX}source": "blank"}
_OURS = ("labels", "provenance", "probabilities", "unsure")


def default_output(file: Path, kind: str) -> Path:
    """In the file's own format, if that is written. No two files of a folder have the same."""
    suffixes = FORMATS[kind if kind in WRITTEN else "csv"].suffixes
    if file.suffix.lower() in suffixes:
        return file.with_suffix(f".labelled{file.suffix}")
    return file.with_name(f"{file.name}.labelled{suffixes[0]}")


def destination(file: Path, out: Path | None, reading: ReadOptions) -> Path:
    """Checked before the work starts."""
    out = out or default_output(file, format_of(file, reading))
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
    guarded: int = 0  # cells of a CSV that a spreadsheet would have run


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
        output = Output(self.path, Kind("as this command wrote it", self.folder.wrote))
        tally, names, is_flat = Tally(), trained.labels.names, not is_nested(output)
        answers = KeptAnswers(ledger, trained)
        columns, written = label_columns(trained, keep_answers=True), WrittenRows()
        orphans = {id_ for id_, each in ledger.examples.by_id.items() if each.consensus.judged}

        def batches(table: Table) -> Iterator[Added]:
            while rows := list(islice(table.rows, _ROWS_AT_ONCE)):
                entered = [register.enter(row) for row in rows]
                instances = [row.instance for row in entered]
                own = _written_labels(entered, table, ledger)
                ours = answers.label(instances, scored(trained, instances), own)
                shaped = ours.cells() if is_flat else ours.fields(self.top_probabilities)
                added, sources = _with_blanks(shaped, ours.provenance["source"], entered, table)
                batch = Added(rows, table.original.take(rows), added)
                whole = batch.merged(table.original.free(batch.columns))
                for row, cells in zip(entered, whole, strict=True):
                    written.add(cells, row.id)
                    orphans.discard(row.id)
                tally.sources.update(sources)
                yield batch

        self.reports.remove()
        reading = replace(self.reading, on_open=None, give_back=True)
        with open_table(self.file, reading, progress) as table:
            tally.guarded = give_back(output, table, columns, batches(table))
        tally.orphans = len(orphans)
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
        is_alike = format_of(self.file, self.reading) == output_format(kept.path)
        layout = ReadOptions(header=(is_alike and self.reading.header) or None)
        for id_, given in WrittenRows(rows).edits(kept.path, layout):
            numbers = {ledger.labels.latest_number(name) for name in given}
            if id_ is None or None in numbers:
                kept.unmatched += 1
                continue
            pairs = zip(labels.names, labels.numbers, strict=True)
            edits[id_] = {name: n in numbers for name, n in pairs if n in shown | numbers}
        corrections = []
        with open_table(self.file, replace(self.reading, on_open=None)) as table:
            for row in table.rows if edits else ():
                ids = row.id, (row := register.enter(row)).id
                if not any(map(ledger.erased.bars, ids)) and (
                    judged := edits.pop(hashed(row.id), None)
                ):
                    corrections.append({"instance": row.instance, "labels": judged})
        kept.unmatched += len(edits)
        return corrections


def _written_labels(rows: list[Row], table: Table, ledger: Ledger) -> dict[int, Judgement]:
    written, numbers = {}, ledger.labels.current.by_name
    for at, row in enumerate(rows):
        if said := written_labels(row, table, ledger)[0]:
            present = frozenset(numbers[name] for name in said if said[name])
            written[at] = Judgement(present, frozenset(map(numbers.__getitem__, said)))
    return written


def _with_blanks(
    columns: Mapping[str, Cells], sources: list[str], rows: list[Row], table: Table
) -> tuple[Mapping[str, Cells], list[str]]:
    """A blank row gets no labels, unless it has been answered all the same."""
    blanks = {at for at, row in enumerate(rows) if sources[at] == "model" and table.is_blank(row)}
    if blanks:
        columns = {
            name: [_BLANK.get(name) if at in blanks else c for at, c in enumerate(as_list(cells))]
            for name, cells in columns.items()
        }
    return columns, ["blank" if at in blanks else each for at, each in enumerate(sources)]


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

    def edits(self, path: Path, layout: ReadOptions) -> Iterator[tuple[int | None, list[str]]]:
        """The labels of each row that has others than were written, with the hash of its id."""
        written = defaultdict[int, set[tuple[int, int]]](set)
        for exact, loose, labels, id_ in zip(*[iter(self.hashes)] * 4, strict=True):
            written[exact].add((labels, id_))
            written[loose].add((labels, id_))
        with open_records(path, layout) as (_, rows):
            for row in rows:
                found = next((written[key] for key in _keys(row) if key in written), None)
                if found and all(before != _labels_hash(_labels(row)) for before, _ in found):
                    ids = {id_ for _, id_ in found}
                    yield ids.pop() if len(ids) == 1 else None, _labels(row)


def free_name(path: Path, word: str, suffix: str) -> Path:
    names = (f"{path.stem}.{word}{f'-{n}' * (n > 1)}{suffix}" for n in count(1))
    return next(each for each in map(path.with_name, names) if not each.exists())


def hashed(*values: object) -> int:
    return int.from_bytes(blake2b(to_json(values), digest_size=8).digest())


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
        if (text := str(as_cell(value)).strip().lstrip("'"))
    ]
    return hashed(own, probabilities), hashed(max(own, key=len, default=""), probabilities)
