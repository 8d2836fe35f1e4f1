"""The fast path of validation: many instances at once, a field at a time.

It names no fault. It passes only what `Instance.from_json` would take as it is, and sets the few
other rows apart for that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Any

import numpy as np
from pydantic_core import to_json

from askwise.models.features import Bools
from askwise.service.core.instance import MAX_DEPTH, MAX_ID_LENGTH, MAX_MAGNITUDE, Instance, packed
from askwise.service.errors import Rejected

_GROWTH = 6  # how many times longer JSON can come out than it went in, as with 1e15
_NUMBER_BYTES = 25  # the most that a number takes in a JSON list
_FRAME_BYTES = 50  # the names of an instance's fields
_PARTS = 16  # a group that fails is checked again in so many parts
_NUMBERS_AT_ONCE = 30_000  # which stay in the processor's cache
_OBJECTS_AT_ONCE = 128  # which together mostly fit the room of one
_NOTHING = type(None)
_NUMBERS, _NESTED = frozenset({int, float}), frozenset({dict, list})


@dataclass
class Columns:
    """Instances field by field. Where one has a vector, its `named` is None."""

    ids: list[Any]
    vectors: list[Any]
    named: list[Any]
    texts: list[Any]
    metas: list[Any]

    @staticmethod
    def of(items: Sequence[Any]) -> "Columns":
        empty: dict[str, Any] = {}
        items = [item if type(item) is dict else empty for item in items]
        ids = [item.get("id") for item in items]
        features = [item.get("features") for item in items]
        vectors = [each if type(each) is np.ndarray else packed(each) for each in features]
        return Columns(
            [str(id_) if type(id_) is int and id_.bit_length() < 256 else id_ for id_ in ids],
            vectors,
            [f if vector is None else None for f, vector in zip(features, vectors, strict=True)],
            [item.get("text") for item in items],
            [item.get("meta") for item in items],
        )

    def put(self, row: int, instance: Instance) -> None:
        self.ids[row], self.texts[row], self.metas[row] = instance.id, instance.text, instance.meta
        self.vectors[row] = instance.features if instance.width else None
        self.named[row] = None if instance.width else instance.features

    def where(self, kept: Bools) -> "Columns":
        if kept.all():
            return self
        return Columns(*(list(compress(column, kept.tolist())) for column in vars(self).values()))

    def doubtful(self, max_bytes: int) -> Bools:
        """Rows that are faulty or unusual. Each field of the others fits its share of the size."""
        eighth = (max_bytes - _FRAME_BYTES) // 8
        checks: list[tuple[list[Any], Callable[[list[Any]], bool]]] = [
            (self.ids, partial(_are_ids, longest=min(MAX_ID_LENGTH, eighth // _GROWTH))),
            (self.vectors, partial(_are_vectors, widest=4 * eighth // _NUMBER_BYTES)),
            (self.named, partial(_are_objects, room=4 * eighth)),
            (self.texts, partial(_are_texts, longest=2 * eighth // _GROWTH)),
            (self.metas, partial(_are_objects, room=eighth)),
        ]
        contents = zip(self.vectors, self.named, self.texts, strict=True)
        rows = np.array([a is b is c is None for a, b, c in contents], dtype=bool)
        for column, check in checks:
            rows[list(_failing(column, check))] = True
        return rows


def check_size(instance: Instance, max_bytes: int) -> None:
    """As JSON, whichever format it came in. A vector is written out only if it may be too long."""
    width = instance.width or 0
    others = [instance.id, None if width else instance.features, instance.text, instance.meta]
    if _FRAME_BYTES + _NUMBER_BYTES * width + len(to_json(others)) <= max_bytes:
        return
    if (size := len(to_json(instance.to_json()))) > max_bytes:
        cause = f"the instance takes {size:,} bytes, over the limit of {max_bytes:,}"
        raise Rejected("too_large", cause)


def _failing(
    values: list[Any], check: Callable[[list[Any]], bool], first: int = 0
) -> Iterator[int]:
    try:
        if not values or check(values):
            return
    except (ValueError, OverflowError):  # half a surrogate pair, or an integer too long
        pass
    if len(values) == 1:
        yield first
        return
    step = -(-len(values) // _PARTS)
    for start in range(0, len(values), step):
        yield from _failing(values[start : start + step], check, first + start)


def _are_ids(ids: list[Any], longest: int) -> bool:
    return "" not in ids and _are_texts(ids, longest)


def _are_texts(texts: list[Any], longest: int) -> bool:
    if not set(map(type, texts)) <= {str, _NOTHING}:
        return False
    given = list(filter(None, texts))
    "".join(given).encode()
    return max(map(len, given), default=0) <= longest


def _are_vectors(vectors: list[Any], widest: int) -> bool:
    if not (given := [vector for vector in vectors if vector is not None]):
        return True
    widths = set(map(len, given))
    if 0 in widths or max(widths) > widest:
        return False
    step = max(1, _NUMBERS_AT_ONCE // max(widths))
    parts = (np.concatenate(given[start : start + step]) for start in range(0, len(given), step))
    return all(-MAX_MAGNITUDE <= float(p.min()) <= float(p.max()) <= MAX_MAGNITUDE for p in parts)


def _are_objects(objects: list[Any], room: int) -> bool:
    if not set(map(type, objects)) <= {dict, _NOTHING}:
        return False
    given = list(filter(None, objects))
    values = list(chain.from_iterable(map(dict.values, given)))
    for _ in range(MAX_DEPTH):
        kinds = list(map(type, values))
        numbers = compress(values, map(_NUMBERS.__contains__, kinds))
        if not sum(map(abs, numbers)) < MAX_MAGNITUDE:
            return False
        if _NESTED.isdisjoint(kinds):
            starts = range(0, len(given), _OBJECTS_AT_ONCE)
            return all(_fit(given[start : start + _OBJECTS_AT_ONCE], room) for start in starts)
        level = compress(values, map(_NESTED.__contains__, kinds))
        values = [v for each in level for v in (each.values() if type(each) is dict else each)]
    return False


def _fit(objects: list[Any], room: int) -> bool:
    return len(to_json(objects)) <= room or max(map(len, map(to_json, objects))) <= room
