"""The ids of one row of a labelled file: its own, and one more for each time it was edited."""

import re

from askwise.service.core.instance import MAX_ID_LENGTH

DIGEST_BYTES = 8
_SUFFIX = re.compile(rf"(?<=.)~[0-9a-f]{{{2 * DIGEST_BYTES}}}\Z", re.DOTALL)
_LONGEST_STEM = MAX_ID_LENGTH - 1 - 2 * DIGEST_BYTES


def wording_id(row_id: str, content_digest: bytes) -> str:
    return f"{row_id[:_LONGEST_STEM]}~{content_digest.hex()}"


def stem_of(id_: str) -> str:
    """The same for a row and all its wordings. It is the row's id, unless that is very long."""
    return _SUFFIX.sub("", id_)[:_LONGEST_STEM]
