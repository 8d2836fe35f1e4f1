"""What a worker notes with each commit of the instances topic, for its successor."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import BaseModel, NonNegativeInt, ValidationError

from askwise.service.core.state.budget import Share
from askwise.service.core.state.ledger import Ledger
from askwise.service.transports.base import Position
from askwise.service.transports.reading import is_another_topic


class Checkpoint(BaseModel):
    seen: NonNegativeInt
    published: NonNegativeInt  # the partition's queries before this journal offset are out
    backlog: NonNegativeInt | None = None  # the offset from which instances wait for a query
    topic_id: str = ""  # of the topic that the offsets belong to
    checked: int | None = None  # how the queries topic began when it held all that are pending
    results: NonNegativeInt = 0  # in partition 0: those before this journal offset are out

    @staticmethod
    def read(position: Position | None) -> "Checkpoint | None":
        if position is not None:
            with suppress(ValidationError):
                return Checkpoint.model_validate_json(position.metadata)
        return None


def backlog_start(committed: Position | None, ledger: Ledger) -> int | None:
    """With no note of it, all instances wait, unless a share has paid for them as they came."""
    if ledger.config.agreement:  # what it has passed over is final
        return None
    checkpoint = Checkpoint.read(committed)
    if checkpoint and checkpoint.backlog is not None:
        return checkpoint.backlog
    return None if any(isinstance(limit, Share) for limit in ledger.account.limits) else 0


def backlog_starts(committed: Mapping[int, Position], ledger: Ledger) -> dict[int, int]:
    """Of the partitions that have a backlog."""
    starts = {}
    for partition, at in committed.items():
        if (start := backlog_start(at, ledger)) is not None:
            topic_id = checkpoint.topic_id if (checkpoint := Checkpoint.read(at)) else ""
            starts[partition] = max(start, first_offsets(ledger, topic_id).get(partition, 0))
    return starts


def first_offsets(ledger: Ledger, topic_id: str) -> Mapping[int, int]:
    """Records before these are older than the stream. A later partition or topic has none."""
    beginning = ledger.beginning
    if beginning is None or is_another_topic(beginning.topic_id, topic_id):
        return {}
    return beginning.offsets
