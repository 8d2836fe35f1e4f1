"""What a learner starts from: the arguments of a new one, or a saved file."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from askwise.service.core.state.entries import (
    Configured,
)
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError
from askwise.service.learner.local_stream import now
from askwise.service.pipeline.by_name import modules_named
from askwise.service.pipeline.revising import revised
from askwise.service.settings.labels_file import with_labels_file
from askwise.service.storage.archive import Archive, read_archive

_GIVEN_AS_OBJECT = "(object)"


def new_archive(given: Mapping[str, Any]) -> Archive:
    """`given` holds the arguments of `ActiveLearner`, by name."""
    settings = {name: value for name, value in given.items() if value is not None}
    labels = given["labels"]
    settings["labels"] = labels if isinstance(labels, str | PathLike) else list(labels)
    for kind in ("model", "strategy"):
        settings[kind] = given[kind] if isinstance(given[kind], str) else _GIVEN_AS_OBJECT
    settings["budget"] = given["budget"]  # None is no budget, and not the default one
    settings |= _table_setting(given.get("word_vectors"))
    ledger = Ledger()
    config = revised(ledger, with_labels_file(settings))
    if not config.labels:
        raise InputError("labels: give at least one")
    ledger.fold(0, now(), Configured(1, config))
    return Archive(ledger)


def saved_archive(
    path: str | PathLike[str],
    model: object,
    strategy: object,
    word_vectors: bool | str | PathLike[str] | None,
) -> Archive:
    archive = read_archive(Path(path))
    config = archive.ledger.config
    for kind, given, saved in [
        ("model", model, config.model),
        ("strategy", strategy, config.strategy),
    ]:
        if given is None and (saved == _GIVEN_AS_OBJECT or modules_named(saved)):
            raise InputError(f"{path} was saved with the {kind} {saved}: pass it as {kind}=")
        if isinstance(given, str) and given != saved:
            raise InputError(f"{path} was saved with the {kind} {saved}, not {given}")
    changes = _table_setting(word_vectors)
    ledger = archive.ledger
    if changes and (after := revised(ledger, changes)) != config:
        ledger.fold(ledger.offset, now(), Configured(ledger.revision + 1, after))
        archive = replace(archive, model_state=None)
    return archive


def _table_setting(given: bool | str | PathLike[str] | None) -> dict[str, Any]:
    """A path is made absolute, so that it is never taken for a Hugging Face name."""
    name = str(Path(given).absolute()) if isinstance(given, PathLike) else given
    return {} if name is None else {"word_vectors": name}
