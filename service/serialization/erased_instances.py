"""Keeping erased instances out of what is read from the instances topic."""

from collections.abc import Sequence

import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.core.state.taking_back import Erasures
from askwise.service.serialization.faults import Fault
from askwise.service.serialization.read_instances import InstanceReader
from askwise.service.transports.base import Record


def without_erased(
    batch: Batch, records: Sequence[Record], reader: InstanceReader, erased: Erasures
) -> tuple[Batch, list[Fault]]:
    """`batch` was read from `records`. There is a fault for each record that held an erased one."""
    suspects = set(filter(erased.times, batch.ids)) if erased else set()
    if not suspects:
        return batch, []
    # Only its record's time tells an erased instance from a later one with the same id.
    faults, allowed = [], []
    for record in records:
        held = {id_ for id_, _ in reader.unchecked(record)} & suspects
        barred = {id_ for id_ in held if erased.bars(id_, record.timestamp)}
        faults += [Fault.erased(record)] * bool(barred)
        if later := held - barred:
            rows = reader.sample([record], batch.width, lambda: True)
            allowed.append(rows.take(np.flatnonzero([id_ in later for id_ in rows.ids])))
    return Batch.concat([batch.without(suspects.__contains__), *allowed]), faults
