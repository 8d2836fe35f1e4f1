"""Exporting a model that holds no instance, and measuring what that costs."""

from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np

from askwise.models.features import VECTOR, Features
from askwise.models.kernel.samples import sample
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.serialization.checkpoint import first_offsets
from askwise.service.serialization.read_instances import InstanceReader
from askwise.service.settings import Settings, Topics
from askwise.service.storage.output import Output
from askwise.service.storage.without_data import WithoutData, write_without_data
from askwise.service.transports import connect
from askwise.service.transports.base import BrokerRefusal
from askwise.service.transports.reading import scan

_FEWEST_ROWS, _MOST_ROWS, _MOST_RECORDS = 50, 2000, 20_000


def export_without_data(
    ledger: Ledger, trained: Trained, output: Output, settings: Settings
) -> dict[str, Any]:
    """Returns its likeness to the full model, on unanswered instances if there are enough."""
    saved, rows = WithoutData.of(ledger, trained), _unanswered(ledger, settings)
    if answered := len(rows) < _FEWEST_ROWS:
        rows = trained.lessons.features(sample(trained.lessons, _MOST_ROWS))
    likeness = saved.likeness(trained, rows)
    write_without_data(output, saved)
    return likeness | {"answered": answered}


def _unanswered(ledger: Ledger, settings: Settings) -> Features:
    reader = InstanceReader.of(settings)
    topic, parts, count = Topics.of(settings).instances, [], 0
    with (
        suppress(BrokerRefusal),  # exporting needs no rights on the instances
        connect(settings, create=False) as transport,
        closing(
            scan(transport, topic, first_offsets(ledger, transport.topic_id(topic)))
        ) as records,
    ):
        for record in islice(records, _MOST_RECORDS):
            batch, _ = reader.instances([record], ledger.width)
            fresh = np.flatnonzero([id_ not in ledger.examples.by_id for id_ in batch.ids])
            if ledger.width is not None or VECTOR not in batch.features.blocks:
                parts.append(batch.features.take(fresh[: _MOST_ROWS - count]))
                if (count := count + len(parts[-1])) == _MOST_ROWS:
                    break
    return Features.concat(parts)
