"""Queries, instances and labels as the page shows them."""

import re
from hashlib import blake2b
from itertools import islice

from pydantic_core import to_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.entries import Asked
from askwise.service.core.state.ledger import Ledger
from askwise.service.serialization.queries import (
    as_object,
    leaves,
)

_IMAGE_FIELDS = ("image", "image_url")
_IMAGE_URL = re.compile(r"https?://|data:image/", re.IGNORECASE)
_MOST_FIELDS = 200
OTHER_CONTENT = "now has other content than was on show"


def card(asked: Asked, ledger: Ledger) -> Json:
    """With the stream's present labels, whichever it was asked with."""
    config, now = ledger.config, renames(ledger, asked.revision)
    now = now if asked.reason == "strategy" else {}  # the others get no hint
    return {
        **instance_card(asked.instance, ledger),
        "round": ledger.public_round(asked),
        "reason": asked.reason,
        "label_set": config.labels,
        "numbers": ledger.labels.current.numbers,
        "descriptions": config.label_descriptions,
        "keywords": {name: ", ".join(words) for name, words in config.label_keywords.items()},
        "rules": _rules(ledger),
        "suggested": [now[name] for name in asked.published if name in now],
        "probabilities": {now[name]: p for name, p in asked.probabilities.items() if name in now},
        "revision": ledger.revision,
    }


def renames(ledger: Ledger, revision: int) -> dict[str, str]:
    """The present name of each label of that revision that is not retired."""
    history = ledger.labels
    pairs = history.revisions[revision].by_name.items()
    return {name: history.latest_names[n] for name, n in pairs if n in history.current.every}


def label_set(ledger: Ledger) -> Json:
    """As the page's forms offer them."""
    config = ledger.config
    labels = [
        {
            "name": name,
            "number": ledger.labels.current.by_name[name],
            "description": config.label_descriptions.get(name, ""),
            "keywords": config.label_keywords.get(name, ()),
        }
        for name in config.labels
    ]
    return {"labels": labels, "rules": _rules(ledger)}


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


def _rules(ledger: Ledger) -> list[Json]:
    marked = {"single": True} if ledger.config.single_label else {}
    return [rule.written._asdict() | marked for rule in ledger.labels.current.rules.each]


def _is_image(value: object) -> bool:
    return isinstance(value, str) and bool(_IMAGE_URL.match(value))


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
