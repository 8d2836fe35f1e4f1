"""The formats of records. Each has a module, with a `Deserializer` in it."""

import re
from zlib import crc32

from askwise.service.serialization.formats.arrow import ArrowDeserializer
from askwise.service.serialization.formats.base import Deserializer
from askwise.service.serialization.formats.json import JsonDeserializer

JSON = JsonDeserializer()
_SELF_DESCRIBING = (ArrowDeserializer(),)  # those that need no setting
_SUMMARY = re.compile(r"[\w ]+ of \d+ bytes with the CRC-32 ")


def format_of(value: bytes | None) -> Deserializer:
    """By the record's first bytes. What no other format claims is taken for JSON."""
    for each in _SELF_DESCRIBING:
        if value and each.claims(value):
            return each
    return JSON


def summary(value: bytes) -> str | None:
    """Stands for a binary record in a dead letter, where an erased row could never be found."""
    name = format_of(value).binary_name
    return name and f"{name} of {len(value)} bytes with the CRC-32 {crc32(value):08x}"


def is_summary(original: str | None) -> bool:
    return bool(_SUMMARY.match(original or ""))
