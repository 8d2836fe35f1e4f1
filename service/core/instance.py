"""One instance: the checks that each has passed, and when two are the same."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from askwise.service.errors import Rejected, quoted

MAX_ID_LENGTH = 1000
MAX_DEPTH = 32
MAX_MAGNITUDE = 1e30  # leaves room to square and sum features
_INTEGERS = int, np.integer
_TOLERANCE = 1e-6  # a number may have been through single precision

Json: TypeAlias = dict[str, Any]
# As in the models, whose import would make reading a file load SciPy.
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]


class SparseVector(NamedTuple):
    width: int
    indices: Ints
    values: Floats


def densified(features: Any) -> Any:
    """A sparse vector as an array. Other features stay as they are."""
    if isinstance(features, SparseVector):
        return np.bincount(features.indices, features.values, features.width).astype(float)
    return features


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    """In a vector, NaN is a missing value."""

    id: str
    features: Floats | SparseVector | Json | None = None
    text: str | None = None
    meta: Json | None = None

    @property
    def width(self) -> int | None:
        if isinstance(self.features, np.ndarray):
            return len(self.features)
        return self.features.width if isinstance(self.features, SparseVector) else None

    @staticmethod
    def from_json(value: object, default_id: str | None = None) -> "Instance":
        return Instance(*checked_fields(value, default_id))

    def to_json(self) -> Json:
        features: object = self.features
        if isinstance(features, SparseVector):
            raise TypeError("a sparse vector has no JSON form")
        if isinstance(features, np.ndarray):
            missing = np.isnan(features)
            features = (np.where(missing, None, features) if missing.any() else features).tolist()  # type: ignore[call-overload]
        fields = {"id": self.id, "features": features, "text": self.text, "meta": self.meta}
        return {name: value for name, value in fields.items() if value is not None}


def checked_fields(
    value: object, default_id: str | None = None
) -> tuple[str, Floats | Json | None, str | None, Json | None]:
    """Those of an `Instance`."""
    if not isinstance(value, dict):
        raise Rejected("invalid_instance", f"an instance is an object, not {kind_of(value)}")
    given_id, features = value.get("id"), value.get("features")
    text, meta = value.get("text"), value.get("meta")
    id_ = read_id(default_id if given_id is None else given_id)
    if isinstance(features, list):
        features = read_vector(features) if features else None
    elif features is not None:
        _require("features", features, dict, "a list or an object")
        check_tree("features", features, MAX_MAGNITUDE)
    if text is not None:
        _require("text", text, str, "a string")
        check_tree("text", text)
    if meta is not None:
        _require("meta", meta, dict, "an object")
        check_tree("meta", meta)
    if features is None and text is None:
        raise Rejected("invalid_instance", "an instance needs features or text")
    return id_, features, text, meta


def read_id(value: object) -> str:
    if isinstance(value, _INTEGERS) and not isinstance(value, bool):
        value = str(value) if abs(int(value)) < 10**MAX_ID_LENGTH else ""
    if not isinstance(value, str):
        raise Rejected("invalid_id", f"id must be a string or an integer, not {kind_of(value)}")
    if not 0 < len(value) <= MAX_ID_LENGTH:
        raise Rejected("invalid_id", f"id must have 1 to {MAX_ID_LENGTH} characters")
    check_tree("id", value)
    return str(value)


def packed(values: object) -> Floats | None:
    """None unless it is a list of nothing but numbers."""
    if not isinstance(values, list):
        return None
    try:  # unlike NumPy, struct refuses a string or a null
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except (struct.error, OverflowError):
        return None


def read_vector(values: list[Any]) -> Floats:
    if (vector := packed(values)) is not None and np.abs(vector).max() <= MAX_MAGNITUDE:
        return vector
    for place, value in enumerate(values):
        if value is not None:
            _require(f"features[{place}]", value, int | float, "a number or null")
            check_tree(f"features[{place}]", value, MAX_MAGNITUDE)
    return np.array(values, dtype=np.float64)


def check_width(width: int | None, expected: int | None) -> None:
    if width is not None and expected is not None and width != expected:
        raise Rejected("wrong_width", f"features has {width} values where {expected} are expected")


def check_tree(place: str, value: object, largest: float = math.inf, depth: int = 1) -> None:
    """Refuse what could not be written as JSON again, or would upset a model."""
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError as error:
                cause = f"is not valid UTF-8 at character {error.start}"
                raise Rejected("invalid_utf8", f"{place} {cause}") from None
    elif isinstance(value, int | float):
        if isinstance(value, float) and not math.isfinite(value):
            cause = f"is {'NaN' if math.isnan(value) else 'infinite'}; a missing value is null"
            raise Rejected("not_finite", f"{place} {cause}")
        if abs(value) > largest:
            raise Rejected("not_finite", f"{place} is beyond ±{largest:g}")
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise Rejected("too_deep", f"{place[:60]}... is nested over {MAX_DEPTH} levels deep")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str) and not key.isascii():
                check_tree(f"a name in {place}", key)
            if type(item) is str and item.isascii():
                continue
            if type(item) not in (int, float) or not abs(item) < min(largest, MAX_MAGNITUDE):
                check_tree(f"{place}[{quoted(key)}]", item, largest, depth + 1)
    elif value is not None:
        raise Rejected("invalid_instance", f"{place} is {kind_of(value)}, which JSON cannot hold")


def kind_of(value: object) -> str:
    kinds = {dict: "an object", list: "a list", str: "a string", bool: "a boolean"}
    kinds |= {int: "a number", float: "a number", type(None): "null"}
    return kinds.get(type(value), f"a {type(value).__name__}")


def _require(place: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise Rejected("invalid_instance", f"{place} must be {wanted}, not {kind_of(value)}")


def is_same(one: Instance, other: Instance) -> bool:
    """Whether they have the same features and text, in whichever format those were written.

    Neither the id counts, nor `meta`, which is never learned.
    """
    features, text = _content(one.features, one.text)
    other_features, other_text = _content(other.features, other.text)
    return (text or "") == (other_text or "") and _is_close(features, other_features)


def is_part_of(given: Instance, known: Instance) -> bool:
    """As `is_same`, for an oracle that may send back only the text or only the features."""
    features = None if given.features is None else known.features
    part = Instance(known.id, features, known.text if given.text else None)
    return given is known or is_same(given, part)


def content_key(instance: Json) -> bytes:
    """What `is_same` compares, to be hashed. Ids and labelling folders hold those hashes."""
    features, text = _content(instance.get("features"), instance.get("text"))
    names: list[str] = []
    if isinstance(features, dict):  # tools that rewrite a file reorder its keys, and write 2 as 2.0
        names = sorted(features)
        features = [features[name] for name in names]
    if isinstance(features, list) and int in map(type, features):
        features = [float(value) if type(value) is int else value for value in features]
    return to_json([[names, features], text])


def tidy(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _content(features: Any, text: str | None) -> tuple[Any, str | None]:
    if text:  # neither the order of text columns counts, nor whether a 0/1 column is a label
        parts = normalize("NFKC", tidy(text)).split("\n\n")
        text = "\n\n".join(sorted(" ".join(part.split()) for part in parts))
        if isinstance(features, dict):
            features = {k: v for k, v in features.items() if v not in (0, 1, None)} or None
    if isinstance(features, dict):
        features = {
            name: normalize("NFKC", tidy(value)).casefold() if type(value) is str else value
            for name, value in features.items()
        }
    return densified(features), text


def _is_close(one: object, other: object) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return len(one) == len(other) and np.allclose(one, other, _TOLERANCE, 0, equal_nan=True)
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return False
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_is_close(one.get(name), other.get(name)) for name in one.keys() | other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=_TOLERANCE)
    return bool(one == other)
