"""Reading the queries topic, as an oracle does."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import from_json

from askwise.service.transports.base import Record

logger = logging.getLogger(__name__)

# A `messages.Query` as published. An oracle needs only its id and label set to be well formed.
QueryFields: TypeAlias = dict[str, Any]


class Key(NamedTuple):
    """Equal keys are repeats of one query. A higher round asks again on purpose."""

    id: str
    round: int = 1


def key_of(message: QueryFields) -> Key:
    """Of a query or an answer."""
    return Key(str(message["id"]), message.get("round") or 1)


def is_single(query: QueryFields) -> bool:
    """Whether its rules ask for exactly one of all its labels."""
    groups = (rule["labels"] for rule in query.get("rules") or () if rule["kind"] == "exactly_one")
    return any({*group} == {*query["label_set"]} for group in groups)


def may_answer(query: QueryFields, annotator: str) -> bool:
    return annotator not in (query.get("not_for") or ())


def is_expired(query: QueryFields) -> bool:
    try:
        return datetime.fromisoformat(query["expires_at"]) <= datetime.now(UTC)
    except (KeyError, TypeError, ValueError):
        return False


def as_object(value: object) -> dict[str, Any]:
    """A part of a query that should be an object, or an empty one."""
    return value if isinstance(value, dict) else {}


def leaves(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested objects, each under its dotted name."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def read_query(record: Record) -> QueryFields | None:
    if record.value is None:  # its instance was erased
        return None
    try:
        query = from_json(record.value)
    except ValueError:
        query = None
    match query:
        case {"id": str(), "label_set": list(names)} if (
            all(isinstance(name, str) for name in names)
            and isinstance(query.get("round"), int | None)
            and isinstance(query.get("not_for"), list | None)
        ):
            return dict(query)
    logger.warning("%s, offset %d is not a query, and is passed over", record.topic, record.offset)
    return None
