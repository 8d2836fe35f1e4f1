"""A local copy of the fold and the model. It is only a cache: losing it costs time, never data."""

import json
import logging
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError
from askwise.service.settings import Settings, Topics
from askwise.service.storage.archive import Archive, read_archive, write_archive
from askwise.service.storage.journal import Journal, holds
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.transports import log_path
from askwise.service.transports.base import Transport
from askwise.service.worker.trainer import Trainer

log = logging.getLogger(__name__)

FEWEST_NEW_ENTRIES = 1000  # fewer are replayed in a moment


class Snapshots:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, Topics.of(settings).journal
        place = sha256(f"{settings.broker} {self._topic}".encode()).hexdigest()[:8]
        self.path = Path(settings.snapshot_dir, f"{settings.name}-{place}.snapshot")
        self._enabled = settings.snapshot_dir != "off"
        self._saved_offset = self._generation = 0
        self._writing: threading.Thread | None = None

    def load(self, transport: Transport) -> Archive | None:
        try:
            if not self._enabled or not self.path.exists():
                return None
            archive = read_archive(self.path)
        except (AskwiseError, OSError) as error:
            log.warning("ignoring the snapshot: %s", error)
            return None
        offset = archive.ledger.offset
        marks = [*archive.notes.get("earlier", ()), archive.notes.get("fingerprint", "")]
        if not all(marks) or not holds(transport, self._topic, marks):
            ahead = transport.end_offsets(self._topic).get(0, 0) < offset
            cause = "is ahead of this journal" if ahead else "was made from another journal"
            log.warning("ignoring the snapshot: %s %s", self.path, cause)
            return None
        log.info("starting from %s, at journal entry %d", self.path, offset)
        self._saved_offset, self._generation = offset, archive.ledger.generation
        same_release = archive.notes.get("release") == _release()
        return archive if same_release else replace(archive, model_state=None)

    def save(self, journal: Journal, trainer: Trainer) -> None:
        """Starts writing on another thread, if enough is new and none is being written."""
        self.forget_erased(journal.ledger)
        busy = self._writing is not None and self._writing.is_alive()
        new = journal.ledger.offset - self._saved_offset
        if not self._enabled or busy or new < FEWEST_NEW_ENTRIES:
            return
        if not journal.fingerprints:  # a compaction has removed all that was read so far
            return
        frozen = copy(journal.ledger)
        frozen.accepted = list(frozen.accepted)
        usable = trainer.follows_the_record()
        archive = Archive.of(frozen, trainer.trained) if usable else Archive(frozen)
        *earlier, last = journal.fingerprints
        notes = {"fingerprint": last, "earlier": earlier, "release": _release()}
        archive = replace(archive, notes=notes)
        self._writing = threading.Thread(target=self._write, args=(archive,), daemon=True)
        self._writing.start()

    def forget_erased(self, ledger: Ledger) -> None:
        """Removes a snapshot that was made before the latest erasure."""
        if self._generation < ledger.erased.generation:
            self._generation = ledger.generation
            self.remove()

    def remove(self) -> None:
        self.wait()
        self._saved_offset = 0
        if self._enabled:
            _remove([self.path.parent], self.path.name)

    def wait(self) -> None:
        if self._writing is not None:
            self._writing.join()

    def _write(self, archive: Archive) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _list_folder(self._settings, self.path.parent.resolve())
            write_archive(Output(self.path, OWN_STATE), archive)
        except (AskwiseError, OSError) as error:
            log.warning("no snapshot was made, so a restart will take longer: %s", error)
        else:
            self._saved_offset = archive.ledger.offset
            log.debug("wrote %s at journal entry %d", self.path, self._saved_offset)


def remove_local_snapshots(settings: Settings) -> None:
    """A worker removes its own, but one on this machine may not be running.

    They go by the stream's name alone, since a worker may have spelled the broker another way.
    """
    folders = [Path(settings.snapshot_dir), *_listed_folders(settings)]
    if embedded := log_path(settings):
        folders += [embedded.parent, embedded.parent / settings.snapshot_dir]
    _remove(folders, f"{settings.name}-{'[0-9a-f]' * 8}.snapshot")


def _remove(folders: Iterable[Path], pattern: str) -> None:
    """With the drafts of workers that were killed."""
    for folder in folders:
        try:
            for path in [*folder.glob(pattern), *folder.glob(f".{pattern}.*/*")]:
                path.unlink(missing_ok=True)
        except OSError as error:
            log.error("a snapshot with erased instances could not be removed: %s", error)


def _folder_list(settings: Settings) -> Path:
    """Names the folders with the stream's snapshots, for commands that are run somewhere else."""
    if embedded := log_path(settings):
        return Path(f"{embedded.resolve()}-snapshots")
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "askwise", f"{settings.name}-snapshots")


def _listed_folders(settings: Settings) -> list[Path]:
    folders = []
    with suppress(OSError, RuntimeError):  # no worker could write the list either
        for line in _folder_list(settings).read_bytes().splitlines():
            with suppress(ValueError):  # cut short by a full disk
                folders.append(Path(json.loads(line)))
    return folders


def _list_folder(settings: Settings, folder: Path) -> None:
    try:
        path = _folder_list(settings)
        if folder not in (path.parent, *_listed_folders(settings)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps(str(folder))}")
    except (OSError, RuntimeError) as error:  # as in a container without a home folder
        log.info("`askwise erase` needs this snapshot_dir to find %s: %s", folder, error)


@cache
def _release() -> str | None:
    try:
        return version("askwise")
    except PackageNotFoundError:
        return None
