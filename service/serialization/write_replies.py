"""Writing what an oracle says back: an answer, a skip, or the dead letter of a query."""

from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.entries import Check
from askwise.service.messages import DeadLetter
from askwise.service.serialization.read_queries import Key
from askwise.service.transports.base import Outgoing

_CUT_QUERY_LENGTH = 1000

Verdict: TypeAlias = list[str] | dict[str, bool] | None  # None skips the query


@dataclass(frozen=True)
class Reply:
    key: Key
    verdict: Verdict
    _: KW_ONLY
    annotator: str | None = None  # needed in a shared session
    again: bool = False  # publish it even if the query is done
    leave_open: bool = False  # the query still needs an answer; with `again`, it is reopened
    withdraws: bool = False  # a skip that takes back an answer, in whichever round
    overrules: bool = False  # an answer that settles the labels that it judges
    revision: int | None = None  # whose label names these are, if not the query's
    stepped: list[str] | None = None  # the labels judged for this query, if others only stand
    failed_at: int | None = None  # the query's offset, for a skip that goes with a dead letter
    checks: Check | None = None  # the annotator whom it overrules


def answer_fields(reply: Reply, name: str, shared: bool) -> Json:
    """A `messages.Answer`, with what the session called `name` needs to resume after a restart."""
    fields = {
        "id": reply.key.id,
        "labels": reply.verdict,
        "skip": reply.verdict is None or None,
        "overrules": reply.withdraws or reply.overrules or None,
        "checks": reply.checks and reply.checks._asdict(),
        "annotator": reply.annotator if shared else name,
        "round": reply.key.round if reply.key.round != 1 else None,
        "desk": name if shared else None,
        "open": reply.leave_open or None,
        "labels_revision": reply.revision,
        "stepped": reply.stepped,
        "failed_at": reply.failed_at,
    }
    return {field: value for field, value in fields.items() if value is not None}


def answer_record(topic: str, answer: Json) -> Outgoing:
    return Outgoing(topic, to_json(answer), answer["id"].encode())


def letter_record(topic: str, letter: DeadLetter, room: int) -> Outgoing:
    """The query in it is cut if the whole would take over `room` bytes."""
    if letter.original and len(to_json(letter)) > room:
        cut = {"original": letter.original[:_CUT_QUERY_LENGTH], "truncated": True}
        letter = letter.model_copy(update=cut)
    return Outgoing(topic, to_json(letter))
