"""The folder in which the work on one file is kept, and the settings of its stream."""

import logging
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from hashlib import file_digest, sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.budget import Share, Total, parse_limit
from askwise.service.core.state.config import LABEL_TEXTS, StreamConfig
from askwise.service.core.state.entries import Configured
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.rules import Rule, read_rules
from askwise.service.core.state.settings import label_key
from askwise.service.core.state.wordings import stem_of
from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, open_table
from askwise.service.files.columns.names import PROVENANCE_PREFIX
from askwise.service.files.formats.texts import text_files
from askwise.service.labelling.rows import Register, text_question
from askwise.service.operations.configure import keep_answers, reconfigure, record_or_follow
from askwise.service.settings import Settings
from askwise.service.storage.journal import Journal
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.transports import labelling_folder
from askwise.service.transports.base import Transport

log = logging.getLogger(__name__)

_FORMAT = 2
_ROWS_AT_ONCE = 2048
_NOT_FLAGS: tuple[str, ...] = ("fields", "known_labels", "on_open", "on_record", "to_be_labelled")
_NOT_FLAGS += ("bare_ids", "give_back")
# A file's rows are drawn at random, so a change in them over time would be a false alarm.
_DEFAULTS = {"budget": ("300",), "max_pending": 4, "drift": False}
_WITH_A_TARGET = {"budget": ("2000",)}  # it seldom takes fewer than 300, and a call may cost money
_HOW_RECORDS_ARE_READ = (
    *("id_field", "text_fields", "feature_fields", "meta_fields", "id_from"),
    *("only_where", "skip_where", "decoder", "schema_registry", "start_from"),
)
_SOURCE_COLUMNS = (f"{PROVENANCE_PREFIX}source", "provenance.source")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = self.path / "askwise.db"
        self.embeddings = self.path / "embeddings.db"
        self._notes_path = self.path / "notes.json"
        self._rows_path = self.path / "output.hashes"
        self._notes: dict[str, Any] = {}
        try:
            if self._notes_path.exists():
                self._notes = from_json(self._notes_path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{self._notes_path} cannot be read: {error}") from None
        if self._notes.get("format", 1) > _FORMAT:
            raise InputError(f"{path} was written by a later release: upgrade askwise")

    @property
    def file(self) -> Path | None:
        """The one that was labelled last, or else the one that the folder is named after."""
        noted = [self.path / self._notes["file"]] if "file" in self._notes else []
        places = (each for each in (*noted, self.path.with_suffix("")) if each != self.path)
        return next(filter(Path.exists, places), None)

    @property
    def port(self) -> int:
        """Where the page was last served, so that a tab that is still open finds it again."""
        return int(self._notes.get("port", 0))

    @property
    def labels(self) -> tuple[str, ...]:
        """As the command last gave them, whatever has become of the stream's labels since."""
        return tuple(self._notes.get("labels", ()))

    @property
    def guidelines(self) -> str:
        return str(self._notes.get("guidelines", ""))

    @property
    def report(self) -> dict[str, Any]:
        """What is known of the report on the last output."""
        return dict(self._notes.get("report", {}))

    def reading(self, given: ReadOptions) -> ReadOptions:
        """Flags of earlier sittings hold until given anew, or rows would come out as other rows."""
        noted = self._notes.get("reading", {})
        flags = {name: noted[name] for name in noted if hasattr(given, name)} | _flags_of(given)
        if given.text_column and not given.category_columns:
            kept = flags.get("category_columns", ())
            flags["category_columns"] = tuple(n for n in kept if n not in given.text_column)
        if "label_names" in flags:
            flags["label_names"] = Path(flags["label_names"])
        return replace(given, **flags)

    def remember_reading(self, file: Path, reading: ReadOptions) -> None:
        place = os.path.relpath(file.resolve(), self.path.resolve())
        self._remember(format=_FORMAT, file=place, reading=_flags_of(reading))

    def remember_labels(self, labels: Sequence[str]) -> None:
        self._remember(labels=labels)

    def remember_guidelines(self, guidelines: str) -> None:
        self._remember(guidelines=guidelines)

    def remember_port(self, port: int) -> None:
        self._remember(port=port)

    def remember_output(self, path: Path, labels: Sequence[str], rows: bytes) -> None:
        outputs = self._notes.get("outputs", {}) | {path.name: digest(path)}
        Output(self._rows_path, OWN_STATE).write(rows)
        self._remember(outputs=outputs, output_labels=labels)

    def remember_report(self, note: Json) -> None:
        self._remember(report=note)

    def last_output(self) -> tuple[Sequence[str], bytes]:
        """Its labels and rows, as `remember_output` was given them."""
        rows = self._rows_path.read_bytes() if self._rows_path.exists() else b""
        return self._notes.get("output_labels", ()), rows

    def wrote(self, path: Path) -> bool:
        """Whether the file is still as a sitting left it."""
        return digest(path) in self._notes.get("outputs", {}).values()

    @contextmanager
    def held(self, file: Path) -> Iterator[None]:
        """Makes the folder, and keeps other sittings out. The lock ends with the process."""
        try:
            self.path.mkdir(exist_ok=True)
            lock = sqlite3.connect(self.path / "lock", timeout=0, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"cannot use {self.path}: {cause}; --state names another") from None
        with closing(lock):
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise InputError(f"another `askwise label` is at work on {file}") from None
            yield

    def _remember(self, **notes: object) -> None:
        self._notes |= notes
        Output(self._notes_path, OWN_STATE).write(to_json(self._notes, indent=2))


def digest(path: Path) -> str:
    if path.is_dir():
        each = {name.as_posix(): digest(path / name) for name in text_files(path)[0]}
        return sha256(to_json(each)).hexdigest()
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _flags_of(reading: ReadOptions) -> dict[str, Any]:
    given = {each.name: getattr(reading, each.name) for each in fields(reading)}
    if reading.label_names:
        given["label_names"] = reading.label_names.resolve()
    return {k: v for k, v in given.items() if k not in _NOT_FLAGS and v not in (None, ())}


def in_folder(settings: Settings, folder: Folder) -> Settings:
    """For a stream that is alone in its log, and whose rows are in askwise's own fields."""
    defaults = {
        name: Settings.model_fields[name].get_default(call_default_factory=True)
        for name in _HOW_RECORDS_ARE_READ
    }
    return settings.model_copy(
        update={
            "broker": str(folder.log),
            "snapshot_dir": str(folder.path),
            "partitions": 1,
            "predictions": False,
            **defaults,
        }
    )


def for_backlog(file: Path, reading: ReadOptions, is_first: bool = False) -> ReadOptions:
    """In a file that is yet to be labelled, an empty label cell does not mean that none applies."""
    reading, records = replace(reading, to_be_labelled=True), list[dict[str, Any]]()
    with open_table(file, replace(reading, on_open=None, on_record=records.append)) as table:
        next(table.rows)
    provenance = records[0].get("provenance") if records else None
    if any(name in _SOURCE_COLUMNS for name, _ in table.columns) or (
        isinstance(provenance, dict) and "source" in provenance
    ):
        cause = "holds a model's labels, which would be learned as answers"
        raise InputError(f"{file} {cause}; label the file that it was made from")
    if is_first and (question := text_question(table, reading)):
        raise InputError(f"{file}: {question}")
    return reading


def learned_as_categories(file: Path, reading: ReadOptions, ledger: Ledger) -> list[str]:
    """Columns that would now be guessed to be text, so that no answer would fit its row."""
    answered = [ledger.instance_of(id_) for id_ in ledger.examples.by_id]
    if reading.text_column or any(each and each.text for each in answered):
        return []
    tables = (each.features for each in answered if each and isinstance(each.features, dict))
    known = set(chain.from_iterable(tables))
    with open_table(file, replace(reading, on_open=None)) as table:
        return [name for name, role in table.columns if role == "text" and name in known]


def labels_in(file: Path, reading: ReadOptions) -> tuple[str, ...]:
    """The names in its label columns, each as it is first spelled."""
    with open_table(file, replace(for_backlog(file, reading), on_open=None)) as table:
        names: dict[str, str] = {}
        for name in chain(table.label_names, (n for row in table.rows for n in row.labels or ())):
            names.setdefault(label_key(name), name)
    return tuple(names.values())


def without_shares(settings: Settings, file: Path, reading: ReadOptions) -> Settings:
    """A share saves up for only `max_pending` queries, so it becomes a total of the file's rows."""
    limits = [parse_limit(each) for each in settings.stream_changes().get("budget", ())]
    if not any(isinstance(limit, Share) for limit in limits):
        return settings
    with open_table(file, replace(reading, on_open=None)) as table:
        rows = sum(not table.is_blank(row) for row in table.rows)
    totals = [Total(limit.of(rows)) if isinstance(limit, Share) else limit for limit in limits]
    return settings.model_copy(update={"budget": tuple(map(str, totals))})


def record_settings(
    transport: Transport,
    journal: Journal,
    settings: Settings,
    flags: Collection[str],
    given_before: Sequence[str] = (),
    has_target: bool = False,
) -> dict[str, tuple[Any, Any]]:
    """The first sitting records all its settings, and a later one its flags. Returns the latter.

    `given_before` are the labels as an earlier sitting's command last gave them.
    """
    ledger = journal.ledger
    if not ledger.revision:
        defaults = _defaults(has_target)
        reconfigure(journal, settings.model_copy(update=defaults | settings.stream_changes()))
        return {}
    # The same command again must not undo what was done to the labels in other ways.
    given_before = given_before or ledger.labels.revisions[1].names
    if settings.labels == tuple(given_before):
        flags = set(flags) - {"labels"}
    elif "labels" in flags:
        labels = _next_labels(ledger, settings.labels, given_before)
        settings = settings.model_copy(update={"labels": labels})
    if "labels" in flags:
        keep_answers(transport, settings, ledger)
    settings = _after_renames(settings, ledger, settings.labels if "labels" in flags else ())
    changes = reconfigure(journal, settings, flags)
    if ledger.config.agreement:
        raise InputError("agreement means nothing for a file: give --agreement off")
    if shares := [limit for limit in ledger.account.limits if isinstance(limit, Share)]:
        cause = f"`askwise configure` has set a budget of {shares[0]}"
        raise InputError(f"{cause}; give --budget here, where a share is of the file's rows")
    record_or_follow(journal, settings)  # which names what a config file says in vain
    return changes


def imagine_settings(ledger: Ledger, settings: Settings, has_target: bool) -> None:
    """Folds them into this ledger alone, for a dry run."""
    before = dict(ledger.config) if ledger.revision else _defaults(has_target)
    config = StreamConfig(**before | settings.stream_changes())
    ledger.fold(ledger.offset, ledger.time, Configured(ledger.revision + 1, config))


def _defaults(has_target: bool) -> dict[str, Any]:
    return _DEFAULTS | (_WITH_A_TARGET if has_target else {})


def _after_renames(settings: Settings, ledger: Ledger, coming: Sequence[str]) -> Settings:
    """The same command again may call a label by a name that it had. `coming` are new names."""
    taken = {*map(label_key, coming), *ledger.labels.current.by_key}

    def now(name: str) -> str:
        number = None if label_key(name) in taken else ledger.labels.latest_number(name)
        return name if number is None else ledger.labels.latest_names[number]

    given = settings.stream_changes()
    changes: dict[str, object] = {
        setting: {now(name): value for name, value in given[setting].items()}
        for setting in given.keys() & {*LABEL_TEXTS, "decide"}
    }
    if "rules" in given:
        rules = read_rules(given["rules"])
        changes["rules"] = tuple(str(Rule(r.kind, tuple(map(now, r.labels)))) for r in rules)
    return settings.model_copy(update=changes)


def _next_labels(ledger: Ledger, given: Sequence[str], before: Sequence[str]) -> tuple[str, ...]:
    """A renamed label keeps its new name, and one that was added in another way stays."""
    labels, numbers = ledger.labels.current, [ledger.labels.latest_number(name) for name in given]
    present = dict(zip(labels.numbers, labels.names, strict=True))
    names = [
        name if label_key(name) in labels.by_key or number is None else present.get(number, name)
        for name, number in zip(given, numbers, strict=True)
    ]
    named = {*numbers, *(ledger.labels.latest_number(name) for name in before)}
    return tuple(dict.fromkeys([*names, *(present[n] for n in present if n not in named)]))


def instances_in_file(transport: Transport, settings: Settings, ledger: Ledger) -> Iterator[Json]:
    """If the stream is a folder's: its file's rows, which wait for a query in no topic."""
    if not (path := labelling_folder(transport, settings)):
        return
    try:
        if file := (folder := Folder(path.resolve())).file:
            reading = folder.reading(ReadOptions(known_labels=lambda: ledger.config.labels))
            register = Register(transport, settings, ledger)
            with open_table(file, for_backlog(file, reading)) as table:
                for row in table.rows:
                    yield register.enter(row).instance
        else:
            log.warning("the file that was labelled in %s is gone, so it is not searched", path)
    except InputError as error:
        log.warning("the rows of the labelled file were not all searched: %s", error)


def batches_in_file(transport: Transport, settings: Settings, ledger: Ledger) -> Iterator[Batch]:
    """A row is barred by its id in the file too, or an edit would bring it back."""
    every = instances_in_file(transport, settings, ledger)
    rows = (each for each in every if not ledger.erased.bars(stem_of(each["id"])))
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        yield Batch.of([Instance.from_json(each) for each in some])
