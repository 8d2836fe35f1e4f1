"""What searches have found, the answers that annotators give it, and the labels that they add."""

import logging
import re
import time
from collections.abc import Sequence

from pydantic_core import from_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.config import LABEL_TEXTS
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import MAX_LABEL_LENGTH, label_key
from askwise.service.core.state.votes import NOTHING, Judgement
from askwise.service.errors import InputError, quoted
from askwise.service.operations.configure import LabelChanges, reconfigure
from askwise.service.oracles.web.cards import OTHER_CONTENT, instance_card, is_other, label_set
from askwise.service.oracles.web.file import FileResults
from askwise.service.oracles.web.forms import ExampleForm, LabelForm
from askwise.service.oracles.web.search import Found, Search
from askwise.service.oracles.web.tasks import DESK, Refused, check_rules
from askwise.service.serialization.answers import answer_record, answer_to
from askwise.service.serialization.queries import Key
from askwise.service.settings import Settings
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import AccessDenied, Transport

log = logging.getLogger(__name__)

_KEPT, _KEPT_BYTES = 5000, 20_000_000


def is_findable(ledger: Ledger, instance: Instance, timestamp: int) -> bool:
    """No answer to it stands. It only looks things up, so the searching thread may call it."""
    example = ledger.examples.by_id.get(instance.id)
    is_answered = example is not None and example.is_answered
    return (
        not is_answered and not ledger.erased.bars(instance.id, timestamp) and ledger.fits(instance)
    )


class Finds:
    """The page names an instance only by its id, so it can neither alter one nor make one up."""

    def __init__(self, transport: Transport, labels_topic: str) -> None:
        self._transport, self._topic = transport, labels_topic
        self._found: dict[str, Found] = {}  # oldest first

    def report(self, ledger: Ledger, search: Search) -> Json:
        """The stream went on during the search, so what was found is checked once more."""
        found = [
            each for each in search.found if is_findable(ledger, each.instance, each.timestamp)
        ]
        self._remember(found)
        return {
            "found": [
                instance_card(each.instance, ledger)
                | {"queued": each.instance.id in ledger.pending}
                for each in found
            ],
            "matches": len(search.matches) - len(search.found) + len(found),
            "rows": search.rows,
            "left": search.left,
            "caveats": _caveats(ledger, search),
            **label_set(ledger),
        }

    def answer(self, ledger: Ledger, form: ExampleForm, file: FileResults | None) -> Json:
        """Returns once the broker has it."""
        if file and (sent := file.row(form.id)):
            now = time.time_ns() // 1_000_000
            self._remember([Found(Instance.from_json(from_json(sent)), sent, now)])
        found, labels = self._check(ledger, form), ledger.labels.current
        judged = {labels.by_name[name]: applies for name, applies in (form.labels or {}).items()}
        own = Judgement(frozenset(filter(judged.get, judged)), frozenset(judged))
        try:
            check_rules(ledger, own, form.confirmed)
        except Refused as cause:
            raise InputError(f"this answer {cause}") from None
        # It is for the first round, so that a second opinion or a review stays open.
        key, is_open = (
            Key(form.id, 1 + ledger.erased.past_rounds(form.id)),
            form.id in ledger.pending,
        )
        answer = answer_to(
            key,
            form.labels,
            annotator=form.annotator,
            desk=DESK,
            open=is_open and not ledger.is_whole(own),
            overrules=own == NOTHING and ledger.queries.of(form.id).repeat is not None,
            labels_revision=ledger.revision,
        )
        record = answer_record(self._topic, answer, from_json(found.sent))
        room = self._transport.max_record_bytes(self._topic)
        if len(record.value or b"") + len(record.key or b"") > room:
            raise InputError("this instance is too large for the labels topic")
        self._transport.publish([record])
        return {}

    def _check(self, ledger: Ledger, form: ExampleForm) -> Found:
        id_, found = form.id, self._found.get(form.id)
        if found is None:
            raise InputError("the oracle no longer holds this result; search again")
        if ledger.erased.bars(id_, found.timestamp):
            raise InputError("this instance was erased")
        if is_other(instance_card(found.instance, ledger), form.digest):
            raise InputError(f"this instance {OTHER_CONTENT}; search again")
        example = ledger.examples.by_id.get(id_)
        if example is None or form.annotator not in example.heard:
            if example and example.is_answered:
                raise InputError("someone else has answered this instance meanwhile")
            if form.labels is None:
                raise InputError("you have no answer to withdraw")
        if unknown := set(form.labels or ()).difference(ledger.config.labels):
            raise InputError(f"there is no label {quoted(min(unknown))} now")
        return found

    def _remember(self, found: list[Found]) -> None:
        for each in found:
            self._found.pop(each.instance.id, None)
            self._found[each.instance.id] = each
        size = sum(len(each.sent) for each in self._found.values())
        while len(self._found) > _KEPT or size > _KEPT_BYTES:
            size -= len(self._found.pop(next(iter(self._found))).sent)


def _caveats(ledger: Ledger, search: Search) -> list[str]:
    """The settings that say how to read a record are each process's own, and may differ."""
    caveats = []
    if search.unreadable:
        caveats.append(
            f"{search.unreadable:,} of the records or instances could not be read. They are "
            "invalid, or this page lacks the workers' settings for their format and fields."
        )
    elif search.rows and not search.with_words:
        caveats.append("These instances hold only numbers, so there are no words to search.")
    known = next(reversed(ledger.queries.first), None)
    if search.rows and search.without_id == search.rows and known and not _is_made(known):
        advice = "Start this page with the workers' settings for ids."
        caveats.append(f"These instances have no id, but the stream's queries do. {advice}")
    return caveats


def _is_made(id_: str) -> bool:
    """As `position` makes them."""
    _, *place = id_.rsplit("-", 3)
    return len(place) == 3 and all(map(str.isdecimal, place))


def add_label(journal: Journal, settings: Settings, form: LabelForm) -> Json:
    """It changes nothing else, whatever `settings` say of the stream."""
    name = " ".join(form.name.split())
    _check_is_new(name, journal.ledger)
    texts = {
        "label_descriptions": {name: form.description},
        "label_keywords": {name: tuple(form.keywords)},
    }
    try:
        reconfigure(journal, settings.model_copy(update=texts), LABEL_TEXTS, LabelChanges([name]))
    except AccessDenied:
        raise InputError("this page's Kafka login may not write to the journal") from None
    log.info("%s added the label %s", quoted(form.annotator), quoted(name))
    return {"name": name}


def _unspaced(name: str) -> str:
    return re.sub(r"[\s_\u2010-\u2015-]+", "", label_key(name)) or name


def check_is_distinct(names: Sequence[str]) -> None:
    """Two that differ only in spaces or hyphens would split one label's answers."""
    seen: dict[str, int] = {}
    for place, name in enumerate(names):
        if (twin := seen.setdefault(_unspaced(name), place)) != place:
            raise InputError(f"{quoted(names[twin])} and {quoted(name)} are the same label")


def _check_is_new(name: str, ledger: Ledger) -> None:
    if not 0 < len(name) <= MAX_LABEL_LENGTH or not any(map(str.isprintable, name)):
        raise InputError(f"a label's name needs 1 to {MAX_LABEL_LENGTH} characters")
    for known in ledger.labels.latest_names:
        if _unspaced(known) != _unspaced(name):
            continue
        if label_key(known) in ledger.labels.current.by_key:
            raise InputError(f"there is a label {quoted(known)} already")
        # Its old answers would come back with it, which is for whoever retired it to decide.
        advice = "`askwise configure --add-label` brings it back"
        raise InputError(f"the label {quoted(known)} was retired; {advice}")
