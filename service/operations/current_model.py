"""The model of a stream or of a file, for commands that predict or export with no worker."""

import logging
from pathlib import Path

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained, training_job
from askwise.service.errors import InputError
from askwise.service.pipeline.building import allowed_modules, build_pipeline
from askwise.service.settings import Settings
from askwise.service.storage.archive import Archive
from askwise.service.storage.without_data import WithoutData

log = logging.getLogger(__name__)


def stream_model(ledger: Ledger, settings: Settings) -> tuple[Ledger, Trained]:
    return _trained(Archive(ledger), settings, f"stream {settings.name!r}")


def saved_model(
    saved: Archive | WithoutData, path: Path, settings: Settings
) -> tuple[Ledger, Trained]:
    if isinstance(saved, WithoutData):
        return saved.restore(build_pipeline(saved.config, ()))
    return _trained(saved, settings, str(path))


def _trained(archive: Archive, settings: Settings, source: str) -> tuple[Ledger, Trained]:
    ledger = archive.ledger
    if not ledger.examples.labelled and not ledger.config.predict_from_names:
        raise InputError(f"{source} has no answers yet, so there is no model")
    pipeline = build_pipeline(ledger.config, allowed_modules(settings))
    trained = _with_exclusions_folded(archive.restore(pipeline), ledger)
    trained = _with_exclusions_folded(training_job(trained, pipeline, ledger)(), ledger)
    if set_aside := ledger.examples.set_aside():
        log.warning(
            "%d answer(s) are set aside, and the model has not learned them", len(set_aside)
        )
    return ledger, trained


def _with_exclusions_folded(trained: Trained, ledger: Ledger) -> Trained:
    """In memory alone, so that an exported model says what it has left out."""
    for entry in trained.exclusions:
        ledger.fold(ledger.offset, ledger.time, entry)
    return trained
