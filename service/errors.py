"""Errors whose message is one line for the user, with no traceback needed."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

__all__ = ["AskwiseError", "InputError"]

ORACLE_FAILED = "oracle_failed"
REASONS = (
    "invalid_json",
    "invalid_utf8",
    "undecodable",
    "unknown_schema",
    "invalid_instance",
    "invalid_id",
    "invalid_answer",
    "not_finite",
    "wrong_width",
    "too_large",
    "too_deep",
    "unknown_id",
    "reused_id",
    "erased",
    "unknown_label",
    ORACLE_FAILED,
)


class AskwiseError(Exception):
    """Something that the user or operator can put right. The message says what and where.

    >>> isinstance(InputError("labels: give at least one"), AskwiseError)
    True
    """


class InputError(AskwiseError, ValueError):
    """A bad argument, setting or file. It is a `ValueError` too.

    >>> from askwise.service import ActiveLearner
    >>> ActiveLearner(labels=[])
    Traceback (most recent call last):
    askwise.service.errors.InputError: labels: give at least one
    """


class Rejected(InputError):
    """An instance or answer that cannot be used. `reason` is one of REASONS."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def explain(error: "ValidationError") -> str:
    """The first fault, as `place: cause`. It never repeats the value, which may be a secret."""
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part)[:60] for part in fault["loc"])
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        cause = "there is no such setting"
    return f"{place}: {cause}" if place else cause


def quoted(value: object, limit: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def printable(text: str) -> str:
    """Users' text must not steer a terminal."""
    return "".join(sign if sign.isprintable() else "?" for sign in text)


def did_you_mean(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name[:200], known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
