"""One file that holds a whole stream: a zip of a manifest, the ledger's dump, and records."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, NonNegativeInt

from askwise.service.core.state.entries import FutureFormat
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError
from askwise.service.storage.dump import dump_text, fold_dump
from askwise.service.storage.output import BACKUP_MANIFEST, Kind, Output
from askwise.service.transports.base import Record

FORMAT_VERSION = 2
_JOURNAL = "journal.txt"
_FOLDER_FILES = ("notes.json", "output.hashes")  # what `askwise label` keeps beside its log

Role: TypeAlias = Literal["instances", "labels", "dead_letters", "results", "rows", "usage"]


class Reading(BaseModel):
    """How far the workers had come in one partition of the instances."""

    offset: NonNegativeInt
    seen: NonNegativeInt
    backlog: NonNegativeInt | None
    settled: bool = True  # or else instances before the offset may lack their results


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    id: str
    stream: str
    time: int
    topic_id: str  # of the instances topic
    readings: dict[int, Reading]
    # For each topic in which instances were named by their place, where its partitions ended.
    numbered: dict[str, dict[int, int]]


class Copy(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class BackupWriter:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def add_records(self, role: Role, records: Iterable[Record]) -> int:
        """Returns how many there were."""
        count = 0
        with self._file.open(f"{role}.jsonl", "w", force_zip64=True) as member:
            for record in records:
                row = [record.partition, record.offset, _text(record.key), _text(record.value)]
                member.write(json.dumps(row).encode() + b"\n")
                count += 1
        return count

    def add_files_of(self, folder: Path) -> None:
        for name in _FOLDER_FILES:
            if (folder / name).exists():
                self._file.writestr(name, (folder / name).read_bytes())

    def finish(self, manifest: Manifest, ledger: Ledger) -> None:
        self._file.writestr(_JOURNAL, dump_text(ledger.accepted, ledger.offset, ledger.time))
        self._file.writestr(BACKUP_MANIFEST, manifest.model_dump_json())


@contextmanager
def writing_backup(output: Output) -> Iterator[BackupWriter]:
    with (
        output.open() as raw,
        zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        yield BackupWriter(file)


def backup_of(ledger: Ledger) -> Kind:
    """A stream is known by the time of its first entry, which compacting and restoring keep.

    So a stream that was lost and started afresh does not replace the backup that could mend it.
    """

    def matches(path: Path) -> bool:
        with zipfile.ZipFile(path) as file, file.open(_JOURNAL) as dump:
            _, first = islice(dump, 2)
        return int(first.split()[1]) == ledger.accepted[0].time

    return Kind("an earlier backup of this stream", matches)


class Backup:
    """Opening it checks the whole file, so that no part of a damaged one is used."""

    def __init__(self, path: Path) -> None:
        self.path, self.ledger = path, Ledger()
        with self._opened() as file:
            manifest = json.loads(file.read(BACKUP_MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise FutureFormat(f"{path} has format {manifest['format']}: upgrade askwise")
            self.manifest = Manifest.model_validate(manifest)
            if damaged := file.testzip():
                raise ValueError(f"{damaged} fails its checksum")
            fold_dump(file.read(_JOURNAL).decode(), self.ledger)
            self.is_of_folder = "rows.jsonl" in file.namelist()
            self.has_results = "results.jsonl" in file.namelist()
            self.has_usage = "usage.jsonl" in file.namelist()
            self.files = {x: file.read(x) for x in _FOLDER_FILES if x in file.namelist()}

    def records(self, role: Role) -> Iterator[Copy]:
        with self._opened() as file, file.open(f"{role}.jsonl") as member:
            for partition, offset, key, value in map(json.loads, member):
                yield Copy(partition, offset, _bytes(key), _bytes(value))

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as file:
                yield file
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror or error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as e:
            raise InputError(
                f"{self.path} is damaged, or was not written by `askwise backup`: {e}"
            ) from None


def _text(raw: bytes | None) -> str | None:
    return None if raw is None else raw.decode(errors="surrogateescape")


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")
