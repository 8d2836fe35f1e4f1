"""Which id each row of the file has in the stream, however the file changes between sittings."""

import re
from collections import defaultdict
from hashlib import blake2b

from askwise.service.core.instance import Json, content_key
from askwise.service.core.state.wordings import DIGEST_BYTES, wording_id
from askwise.service.files.table import Row
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport
from askwise.service.transports.reading import scan

MARK_BYTES = 2 * DIGEST_BYTES  # a row's mark is the hash of its id, then that of its content
_MADE_ID = re.compile(r"row-[0-9]+-[0-9a-f]{8}")  # by the reader, from the row's place


class Register:
    """A row without an id is known by its content, so it may move, and its copies are one row.

    An id belongs to the first content that came with it. With any other content, as after an
    edit, it is another row, whose id gets a suffix.
    """

    def __init__(self, transport: Transport, topics: Topics) -> None:
        # Marks packed side by side take an eighth of the memory of a dict.
        self._buckets = defaultdict[int, bytearray](bytearray)
        self.count = 0
        for record in scan(transport, topics.rows):
            marks = record.value or b""
            for start in range(0, len(marks), MARK_BYTES):
                self._add(marks[start : start + MARK_BYTES])

    def enter(self, row: Row) -> tuple[Row, bytes]:
        """The row under its id in the stream, and its mark if it is new."""
        id_, content = row.id, _hashed(content_key(row.instance))
        if _MADE_ID.fullmatch(id_):
            id_ = f"row-{content.hex()}"
        known = self._content_of(id_)
        if known != content:
            variant = wording_id(id_, content)
            if (known_as_variant := self._content_of(variant)) or known:
                id_, known = variant, known_as_variant
        mark = b"" if known else self._add(_hashed(id_.encode()) + content)
        return Row(row.line, row.instance | {"id": id_}, row.labels), mark

    def recall(self, id_: str, instance: Json) -> bytes:
        """The mark of an instance that is in the stream already, if it had none."""
        if self._content_of(id_):
            return b""
        return self._add(_hashed(id_.encode()) + _hashed(content_key(instance)))

    def _content_of(self, id_: str) -> bytes | None:
        key = _hashed(id_.encode())
        bucket = self._bucket(key)
        at = bucket.find(key)
        return None if at < 0 else bytes(bucket[at + DIGEST_BYTES : at + MARK_BYTES])

    def _add(self, mark: bytes) -> bytes:
        self._bucket(mark).extend(mark)
        self.count += 1
        return mark

    def _bucket(self, key: bytes) -> bytearray:
        return self._buckets[key[0] << 8 | key[1]]


def _hashed(data: bytes) -> bytes:
    return blake2b(data, digest_size=DIGEST_BYTES).digest()
