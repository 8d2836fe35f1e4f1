"""What earlier releases stored, as today's entries. Nothing else knows of the formats 1 to 4.

Each old entry comes here just before it is folded, so that a stream keeps its answers and budget.
A field that an old entry lacks has its default, and one that is gone is passed over.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from pydantic_core import from_json

from askwise.service.core.instance import Json, is_part_of
from askwise.service.core.state.entries import (
    Answered,
    Configured,
    Entry,
    Expired,
    Unreadable,
    decode_entry,
)
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import DEFAULT_WORD_VECTORS, DEFAULT_WORD_VECTORS_DIGEST

DROPPED_TYPES = ("surveyed",)
DROPPED = Unreadable("it is sound, but nothing to fold")

LAST_OLD_FORMAT = 4
_OLD = re.compile(rb'\{"v": ?[1-%d],' % LAST_OLD_FORMAT)
_SINCE_FORMAT_4 = (
    *("word_vectors", "label_descriptions", "label_keywords", "predict_from_names"),
    *("rules", "label_drift", "decide", "unsure"),
)


def read_entry(record: bytes | None, time: int, ledger: Ledger) -> Entry | Unreadable:
    """A record of any format, which the ledger is about to fold at that time."""
    entry = decode_entry(record)
    if record is None or not _OLD.match(record):
        return entry
    if isinstance(entry, Unreadable):
        is_dropped = any(f'"type":"{name}"'.encode() in record for name in DROPPED_TYPES)
        return DROPPED if is_dropped else entry
    if isinstance(entry, Configured):
        return _configured(entry, from_json(record)["config"])
    return _as_judged_then(entry, time, ledger)


def migrate(entry: Entry, recorded: Json | None, time: int, ledger: Ledger) -> Entry:
    """An entry of an old saved learner. `recorded` holds its settings as stored, if it has any."""
    if isinstance(entry, Configured) and recorded is not None:
        return _configured(entry, recorded)
    return _as_judged_then(entry, time, ledger)


def migrate_notes(notes: Json) -> Json:
    """Those of an old saved learner, whose candidates may be from before there were backlogs."""
    if "chooser" not in notes:
        return notes
    return notes | {"chooser": {"backlog": None, "flow": {}} | notes["chooser"]}


def is_todays_model(types: Iterable[str], recorded: Json) -> bool:
    """Whether an old saved learner's model is the one that its entries train now."""
    return not _is_first_edition(recorded) and "surveyed" not in types


def _is_first_edition(recorded: Json) -> bool:
    """Its model had no word vectors, and could not be given any."""
    return bool(recorded.get("edition", 1) == 1)


def _configured(entry: Configured, recorded: Json) -> Configured:
    # Turned on afterwards, it would look at queries whose probabilities were not all kept.
    changes: Json = {"label_drift": recorded.get("label_drift", False)}
    if first := _is_first_edition(recorded):
        changes["word_vectors"] = DEFAULT_WORD_VECTORS
        changes["word_vectors_digest"] = DEFAULT_WORD_VECTORS_DIGEST
    early = first and not any(map(recorded.get, _SINCE_FORMAT_4))
    return replace(entry, config=entry.config.model_copy(update=changes), before_format_4=early)


def _as_judged_then(entry: Entry, time: int, ledger: Ledger) -> Entry:
    """Two rules were looser in a stream with the settings of formats 1 to 3.

    An entry's own version does not tell, as later streams wrote most entries in format 1 too.
    """
    if isinstance(entry, Answered) and entry.instance:
        # An answer that brought other content counted for the instance that its id stood for.
        known = ledger.instance_of(entry.id)
        differs = known and ledger.fits(known) and not is_part_of(entry.instance, known)
        if differs and _settings_at(ledger, ledger.offset).before_format_4:
            return replace(entry, instance=None)
    if isinstance(entry, Expired) and (query := ledger.pending.get(entry.id)):
        # A query kept the time limit under which it was asked.
        now = max(time, ledger.time)
        if query.expires is None or now < query.expires:
            then = _settings_at(ledger, query.offset)
            ttl = then.config.query_ttl if then.before_format_4 else None
            return replace(entry, early=ttl is not None and now >= query.time + round(1000 * ttl))
    return entry


def _settings_at(ledger: Ledger, offset: int) -> Configured:
    earlier = (each.entry for each in reversed(ledger.accepted) if each.offset < offset)
    return next(entry for entry in earlier if isinstance(entry, Configured))
