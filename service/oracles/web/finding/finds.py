"""The instances that searches have found, and the unasked answers that annotators give them."""

from pydantic_core import from_json

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, quoted
from askwise.service.oracles.web.cards import OTHER_CONTENT, instance_card, is_other
from askwise.service.oracles.web.finding.forms import ExampleForm
from askwise.service.oracles.web.finding.search import Found, Search
from askwise.service.serialization.write_replies import answer_record
from askwise.service.transports.base import Transport

_KEPT, _KEPT_BYTES = 5000, 20_000_000


class Finds:
    """The page names an instance only by its id, so it can neither alter one nor make one up."""

    def __init__(self, transport: Transport, labels_topic: str) -> None:
        self._transport, self._topic = transport, labels_topic
        self._found: dict[str, Found] = {}  # oldest first
        self._answerers: dict[str, str] = {}  # by id, since the ledger learns of it only later

    def is_waiting(self, ledger: Ledger, instance: Instance, timestamp: int) -> bool:
        """It only looks things up, so the searching thread may call it."""
        id_ = instance.id
        is_taken = ledger.knows(id_) or id_ in self._answerers
        return not is_taken and not ledger.erased.bars(id_, timestamp) and ledger.fits(instance)

    def report(self, ledger: Ledger, search: Search) -> Json:
        """The stream went on during the search, so what was found is checked once more."""
        found = [
            each for each in search.found if self.is_waiting(ledger, each.instance, each.timestamp)
        ]
        self._remember(found)
        return {
            "found": [instance_card(each.instance, ledger) for each in found],
            "matches": len(search.matches) - len(search.found) + len(found),
            "rows": search.rows,
            "left": search.left,
            "caveats": _caveats(ledger, search),
        }

    def answer(self, ledger: Ledger, form: ExampleForm) -> Json:
        """Returns once the broker has it."""
        found = self._check(ledger, form)
        example = {"id": form.id, "annotator": form.annotator, "instance": from_json(found.sent)}
        example |= {"skip": True} if form.labels is None else {"labels": form.labels}
        record = answer_record(self._topic, example)
        room = self._transport.max_record_bytes(self._topic)
        if len(record.value or b"") + len(record.key or b"") > room:
            raise InputError("this instance is too large for the labels topic")
        self._transport.publish([record])
        self._answerers[form.id] = form.annotator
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
        answerers = {*(example.heard if example else ()), self._answerers.get(id_)} - {None}
        if form.annotator not in answerers:
            if answerers or example:
                raise InputError("someone else has answered this instance meanwhile")
            if id_ in ledger.queries:
                raise InputError("the model has asked about it meanwhile, so it is in the queue")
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
            size -= len(self._found.pop(oldest := next(iter(self._found))).sent)
            self._answerers.pop(oldest, None)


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
    known = next(reversed(ledger.queries), None)
    if search.rows and search.without_id == search.rows and known and not _is_made(known):
        advice = "Start this page with the workers' settings for ids."
        caveats.append(f"These instances have no id, but the stream's queries do. {advice}")
    return caveats


def _is_made(id_: str) -> bool:
    """As `position` makes them."""
    _, *place = id_.rsplit("-", 3)
    return len(place) == 3 and all(map(str.isdecimal, place))
