"""What is wrong with a record or a part of one, on its way to becoming a dead letter."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from askwise.service.core.instance import read_id
from askwise.service.core.state.ledger import Outcome
from askwise.service.core.state.taking_back import Erasures
from askwise.service.errors import REASONS, Rejected
from askwise.service.transports.base import Record

WHOLE_RECORD = object()


@dataclass(frozen=True)
class Fault:
    record: Record
    reason: str
    error: str
    id: str | None = None
    item: object = WHOLE_RECORD  # the part of the record that is at fault

    @staticmethod
    def erased(record: Record) -> "Fault":
        """It tells where the record is, and neither its id nor its content."""
        cause = "the id was erased; `askwise erase --allow-again` lets it be used for what is new"
        return Fault(record._replace(key=None, value=None), "erased", cause)

    @staticmethod
    def refused(record: Record, id_: str, outcome: Outcome) -> "Fault":
        """For an answer that was fine until an entry just ahead of it changed the stream."""
        if outcome is Outcome.ERASED:
            return Fault.erased(record)
        reason = outcome.value if outcome.value in REASONS else "invalid_answer"
        cause = f"the journal refused the answer: {outcome.value.replace('_', ' ')}"
        return Fault(record, reason, cause, id_)


def fault_in(
    record: Record,
    error: Rejected,
    id_: str | None = None,
    place: int | None = None,
    item: object = None,
) -> Fault:
    if place is None:
        return Fault(record, error.reason, str(error), id_)
    return Fault(record, error.reason, f"instances[{place}]: {error}", id_, item)


def discreet(faults: Iterable[Fault], erased: Erasures) -> list[Fault]:
    """Whatever else is wrong with it, an erased instance is not copied into a dead letter."""
    others, withheld = [], dict[Record, Fault]()
    for fault in faults:
        record = fault.record
        if fault.reason == "erased" or (fault.id and erased.bars(fault.id, record.timestamp)):
            blank = Fault.erased(record)
            withheld[blank.record] = blank
        else:
            others.append(fault)
    return [*others, *withheld.values()]


def id_of(value: object) -> str | None:
    if isinstance(value, dict):
        with suppress(Rejected):
            return read_id(value.get("id"))
    return None
