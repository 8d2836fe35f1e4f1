"""Asking for an instance once more: for a second opinion, or because its answer is doubted."""

from collections.abc import Mapping
from itertools import islice

from askwise.service.core.state.entries import Asked, Progress
from askwise.service.core.state.ledger import Ledger


def propose_repeats(
    ledger: Ledger, count: int, partition: int, progress: Mapping[int, Progress]
) -> list[Asked]:
    """The `count` that have waited longest. They carry no prediction, so that none sways them."""
    entries = []
    for id_, reason in islice(ledger.queries.wanted.items(), count):
        example, query = ledger.examples.by_id[id_], ledger.queries.of(id_)
        annotators = tuple(name for name in example.heard if name is not None)
        entries.append(
            Asked(
                instance=example.instance,
                reason=reason,
                score=0.0,
                partition=partition,
                progress=dict(progress),
                revision=ledger.revision,
                model_version=ledger.examples.version,
                predicted=(),
                probabilities={},
                round=query.next_repeat,
                erasures=ledger.erased.times(id_),
                not_for=annotators if reason == "second-opinion" or query.for_others else (),
            )
        )
    return entries
