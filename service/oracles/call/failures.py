"""Saying why a call failed. An exception's text may hold a key, so no topic is given it."""

import os
import re
import sysconfig
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path

from askwise.service.errors import AskwiseError, printable

OUTCOMES = ("ok", "error", "timeout", "wrong_return")

_SECRET_WORD = r"(?:key|token|secret|passw(?:or)?d|credentials?|authorization)"
_SECRET_PLACES = re.compile(
    r"(?<=://)[^/\s@]{1,500}(?=@)"  # a URL's user and password
    r"|(?<=\?)[\w.%-]{1,100}=[^\s'\"]*"  # a URL's query
    rf"|(?P<name>(?:{_SECRET_WORD}['\"]?\s?[:=]\s?['\"]?(?:bearer |basic )?|\bbearer ))[^\s'\",]+",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6
_LONGEST_TEXT = 300
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


class WrongReturn(Exception):
    """The message completes "it returned ..."."""


class Hopeless(WrongReturn):
    """Another try would be paid for in vain."""


class Again(Exception):
    """No failure: the next try is to differ, and starts as soon as the rate allows."""


class Halt(AskwiseError):
    """No call can succeed, so none is started, and the queries stay open."""


@dataclass(frozen=True)
class Failure:
    outcome: str
    summary: str  # fit for a dead letter
    text: str = ""  # for the local log only
    retry_after: float = 0.0
    is_final: bool = False

    def __str__(self) -> str:
        return f"{self.summary}: {self.text}" if self.text else self.summary


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, WrongReturn):
        return Failure("wrong_return", f"returned {error}", is_final=isinstance(error, Hopeless))
    # An HTTP error of urllib is its own response; those of httpx, requests and SDKs hold one.
    try:
        response = getattr(error, "response", error)
        status = getattr(response, "status_code", None) or getattr(response, "status", None)
        wait = str((getattr(response, "headers", None) or {}).get("Retry-After"))
        text = " ".join(redacted(str(error)).split())[:_LONGEST_TEXT]
    except Exception:
        status, wait, text = None, "", ""
    http = f" (HTTP {status})" if isinstance(status, int) else ""
    summary = f"raised {type(error).__name__}{http}{_place(error)}"
    return Failure("error", summary, printable(text), _seconds(wait))


def _seconds(retry_after: str) -> float:
    """It is a number of seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0


def redacted(text: str) -> str:
    """Without the values of variables that are named like secrets, or what stands like one."""
    named = [value for name, value in os.environ.items() if re.search(_SECRET_WORD, name, re.I)]
    for secret in sorted(map(str.strip, named), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _SECRET_PLACES.sub(lambda match: f"{match['name'] or ''}***", text)


def _place(error: BaseException) -> str:
    """The innermost line of the user's own code."""
    elsewhere = (*_LIBRARIES, str(Path(__file__).parent.parent), "<")
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not (file := frame.f_code.co_filename).startswith(elsewhere):
            return f" at {Path(file).name}:{line}"
    return ""
