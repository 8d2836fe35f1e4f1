"""A query as the page shows it. Only its id and label set are sure to be well formed."""

import re
from hashlib import blake2b
from itertools import islice

from pydantic_core import to_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.serialization.read_queries import (
    QueryFields,
    as_object,
    is_expired,
    key_of,
    leaves,
)

_IMAGE_FIELDS = ("image", "image_url")
_IMAGE_URL = re.compile(r"https?://|data:image/", re.IGNORECASE)
_MOST_FIELDS = 200
OTHER_CONTENT = "now has other content than was on show"


def card(query: QueryFields) -> Json:
    hints = {} if query.get("reason") == "audit" else query
    suggested = hints.get("suggested")
    probabilities = as_object(hints.get("probabilities")).items()
    return {
        **key_of(query)._asdict(),
        "reason": _text(query.get("reason")),
        "expired": is_expired(query),
        **_content(as_object(query.get("instance"))),
        "label_set": query["label_set"],
        "descriptions": _texts(query.get("label_descriptions")),
        "keywords": _texts(query.get("label_keywords")),
        "rules": _rules(query),
        "suggested": list(map(_text, suggested)) if isinstance(suggested, list) else [],
        "probabilities": {
            n: p for n, p in probabilities if isinstance(p, int | float) and 0 <= p <= 1
        },
    }


def instance_card(instance: Instance, ledger: Ledger) -> Json:
    """For an instance that is shown without a query. Its round tells it from an erased one."""
    round_ = 1 + ledger.erased.past_rounds(instance.id)
    return {"id": instance.id, "round": round_, **_content(instance.to_json())}


def is_other(shown: Json, digest: str | None) -> bool:
    """Whether an answer was given to other content than this card's. A program need not say."""
    return digest not in (None, shown["digest"])


def _content(instance: Json) -> Json:
    meta = dict(as_object(instance.get("meta")))
    image = next((meta.pop(name) for name in _IMAGE_FIELDS if _is_image(meta.get(name))), None)
    shown = {
        "text": _text(instance.get("text")),
        "image": image,
        "fields": _rows(instance.get("features"), "features"),
        "meta": _rows(meta, "meta"),
    }
    return shown | {"digest": blake2b(ascii(shown).encode(), digest_size=8).hexdigest()}


def _rules(query: QueryFields) -> list[Json]:
    given, names, found = query.get("rules"), set(query["label_set"]), []
    for rule in given if isinstance(given, list) else ():
        match rule:
            case {"kind": "implies", "labels": [_, _]} | {
                "kind": "at_most_one" | "exactly_one",
                "labels": [_, _, *_],
            } if all(isinstance(name, str) and name in names for name in rule["labels"]):
                found.append({"kind": rule["kind"], "labels": rule["labels"]})
    return found


def _is_image(value: object) -> bool:
    return isinstance(value, str) and bool(_IMAGE_URL.match(value))


def _texts(by_label: object) -> dict[str, str]:
    return {name: _text(value) for name, value in as_object(by_label).items()}


def _rows(value: object, name: str) -> list[tuple[str, str]]:
    found = leaves(value if isinstance(value, dict) else {name: value} if value else {})
    rows = [(path, _text(each)) for path, each in islice(found, _MOST_FIELDS)]
    if rest := sum(1 for _ in found):
        rows.append(("…", f"and {rest:,} more"))
    return rows


def _text(value: object) -> str:
    """Spelt here, since a browser would round a long number such as an order's."""
    if isinstance(value, list):
        return ", ".join("null" if each is None else _text(each) for each in value)
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value).decode()
