"""What a stream's targets cost. That takes its model, so it is only built where there are any."""

import logging
from typing import Any

from askwise.service.core.reports.label_estimates import targets
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import target_of
from askwise.service.core.training import training_job
from askwise.service.errors import AskwiseError
from askwise.service.pipeline.by_name import allowed_modules, build_pipeline
from askwise.service.settings import Settings

log = logging.getLogger(__name__)


def target_status(ledger: Ledger, settings: Settings) -> dict[str, dict[str, Any]] | None:
    """None if the model cannot be built here, which must not hide the rest of the status."""
    config = ledger.config
    if not any(target_of(config.decide, label) for label in config.labels):
        return {}
    try:
        pipeline = build_pipeline(config, allowed_modules(settings))
        return targets(config, training_job(None, pipeline, ledger)())
    except AskwiseError as error:
        log.warning("the targets are not shown: %s", error)
        return None
