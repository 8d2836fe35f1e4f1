"""The folder in which the work on one file is kept between sittings."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from askwise.service.errors import InputError
from askwise.service.files import ReadOptions
from askwise.service.storage.output import OWN_STATE, Output

_NOT_FLAGS = ("fields", "known_labels", "on_open", "on_record")


class Folder:
    def __init__(self, file: Path, path: Path | None = None) -> None:
        self.path = path or file.with_name(f"{file.name}.labelling")
        self.log = self.path / "askwise.db"
        self._file = file
        self._notes_path = self.path / "notes.json"
        self._rows_path = self.path / "output.hashes"
        self._notes: dict[str, Any] = {}
        try:
            if self._notes_path.exists():
                self._notes = from_json(self._notes_path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{self._notes_path} cannot be read: {error}") from None

    @property
    def port(self) -> int:
        """Where the page was last served, so that a tab that is still open finds it again."""
        return int(self._notes.get("port", 0))

    @property
    def labels(self) -> tuple[str, ...]:
        """As the command last gave them, whatever has become of the stream's labels since."""
        return tuple(self._notes.get("labels", ()))

    def reading(self, given: ReadOptions) -> ReadOptions:
        """Flags of earlier sittings hold until given anew, or rows would come out as other rows."""
        flags = self._notes.get("reading", {}) | _flags_of(given)
        if "label_names" in flags:
            flags["label_names"] = Path(flags["label_names"])
        return replace(given, **flags)

    def remember_reading(self, reading: ReadOptions) -> None:
        self._remember(reading=_flags_of(reading))

    def remember_labels(self, labels: Sequence[str]) -> None:
        self._remember(labels=labels)

    def remember_port(self, port: int) -> None:
        self._remember(port=port)

    def remember_output(self, path: Path, labels: Sequence[str], rows: bytes) -> None:
        outputs = self._notes.get("outputs", {}) | {path.name: _digest(path)}
        Output(self._rows_path, OWN_STATE).write(rows)
        self._remember(outputs=outputs, output_labels=labels)

    def last_output(self) -> tuple[Sequence[str], bytes]:
        """Its labels and rows, as `remember_output` was given them."""
        rows = self._rows_path.read_bytes() if self._rows_path.exists() else b""
        return self._notes.get("output_labels", ()), rows

    def wrote(self, path: Path) -> bool:
        """Whether the file is still as a sitting left it."""
        return _digest(path) in self._notes.get("outputs", {}).values()

    @contextmanager
    def held(self) -> Iterator[None]:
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
                raise InputError(f"another `askwise label` is at work on {self._file}") from None
            yield

    def _remember(self, **notes: object) -> None:
        self._notes |= notes
        Output(self._notes_path, OWN_STATE).write(to_json(self._notes, indent=2))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _flags_of(reading: ReadOptions) -> dict[str, Any]:
    given = {each.name: getattr(reading, each.name) for each in fields(reading)}
    if reading.label_names:
        given["label_names"] = reading.label_names.resolve()
    return {k: v for k, v in given.items() if k not in _NOT_FLAGS and v not in (None, ())}
