"""The one place that writes files. Each appears whole or not at all, and never over other work."""

import csv
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import BadZipFile

from askwise.service.errors import InputError

BACKUP_MANIFEST = "backup.json"
_SQLITE = b"SQLite format 3\0"
_SQLITE_SIDE_FILE = re.compile(r"-(wal|shm|journal)$")
_UNREADABLE = (InputError, LookupError, TypeError, ValueError, csv.Error, BadZipFile, zlib.error)


class Kind(NamedTuple):
    """A kind of output, and how an earlier one is known by its content."""

    name: str
    matches: Callable[[Path], bool]


OWN_STATE = Kind("askwise's own", lambda path: True)  # under a name that askwise chose


@dataclass(frozen=True)
class Output:
    """Making one checks the path, so make it before long work."""

    path: Path
    kind: Kind
    force: bool = False
    inputs: Sequence[Path | None] = ()

    def __post_init__(self) -> None:
        with self._errors():
            self._check()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """It also removes the drafts of writers that were killed, since those hold users' data."""
        path = self.path.resolve()  # a link stays a link
        _remove_abandoned_drafts(path)
        with (
            self._errors(),
            tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder,
            ExitStack() as held,
        ):
            with suppress(OSError):  # then no later writer gets the lock either
                _lock(folder, held)
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self._check()  # a file may have come meanwhile
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)

    def write(self, content: bytes) -> None:
        with self.open() as file:
            file.write(content)

    def _check(self) -> None:
        path = self.path
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device")
        if not self.force and (what := self._at_stake()):
            raise InputError(f"{path} {what}; give another name, or --force to replace it")

    def _at_stake(self) -> str | None:
        path = self.path
        if _is_database(Path(_SQLITE_SIDE_FILE.sub("", str(path)))):
            return "holds a stream or another database"
        if not path.exists():
            return None
        if any(each and each.exists() and each.samefile(path) for each in self.inputs):
            return "is an input of this command"
        # What cannot be read as this kind is not of this kind.
        with suppress(*_UNREADABLE):
            if not path.stat().st_size or self.kind.matches(path):
                return None
        is_backup = zipfile.is_zipfile(path) and zipfile.Path(path, BACKUP_MANIFEST).exists()
        return f"{'is a backup' if is_backup else 'exists'}, and is not {self.kind.name}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _remove_abandoned_drafts(path: Path) -> None:
    """A draft is made only once its folder is locked, and the lock ends with the process."""
    is_draft_folder = re.compile(rf"\.{re.escape(path.name)}\.[a-z0-9_]{{8}}").fullmatch
    with suppress(OSError):
        for folder in [each for each in path.parent.iterdir() if is_draft_folder(each.name)]:
            with suppress(OSError), ExitStack() as held:
                if not folder.is_symlink() and [*folder.iterdir()] == [folder / path.name]:
                    _lock(folder, held)
                    (folder / path.name).unlink()
                    folder.rmdir()


def _lock(folder: Path | str, held: ExitStack) -> None:
    """Raises OSError if another holds it. Windows needs none, as it removes no open file."""
    if sys.platform != "win32":
        import fcntl

        held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
