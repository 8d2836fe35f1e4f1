"""The history view's requests: finding past answers, and correcting them."""

from typing import NamedTuple

from fastapi import APIRouter
from pydantic import Field

from askwise.service.core.instance import Json
from askwise.service.core.reports.annotations import agreement
from askwise.service.core.state.entries import Source
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, quoted
from askwise.service.oracles.web.board import NotReady
from askwise.service.oracles.web.cards import OTHER_CONTENT, instance_card, is_other
from askwise.service.oracles.web.forms import Form, Name
from askwise.service.oracles.web.labels import label_set
from askwise.service.oracles.web.oracle import WebOracle
from askwise.service.oracles.web.past_answers import PAGE, Search, disputed, find, row
from askwise.service.oracles.web.requests import add_job
from askwise.service.serialization.read_queries import Key
from askwise.service.serialization.write_replies import Reply
from askwise.service.settings import Settings


class Shown(Form):
    ids: list[str] = Field(max_length=PAGE)


class Correction(Form):
    """`labels` judges every label. `seen` is the time of the latest answer that was on show."""

    annotator: Name
    id: str
    labels: dict[str, bool]
    seen: int
    digest: str | None = None


class _Sent(NamedTuple):
    annotator: str
    present: list[str]
    replaces: Source | None
    round: int


class HistoryView:
    """Only the oracle's thread may use it."""

    def __init__(self, oracle: WebOracle) -> None:
        self._oracle = oracle
        self._sent: dict[str, _Sent] = {}  # corrections that no worker has recorded yet

    def search(self, search: Search) -> Json:
        if (ledger := self._oracle.stream.ledger) is None:
            return {"caveat": self._oracle.stream.caveat}
        examples = ledger.examples.by_id.values()
        return self._completed(ledger, find(ledger, search)) | {
            "annotators": sorted({name or "" for each in examples for name in each.votes}),
            "disputes": sum(bool(disputed(ledger, each)) for each in examples),
            "agreement": list(agreement(ledger).items()),
        }

    def refresh(self, shown: Shown) -> Json:
        """Those rows as they are now, less the erased and the retracted."""
        ledger = self._ledger()
        found = map(ledger.examples.by_id.get, shown.ids)
        rows = [row(ledger, each) for each in found if each and each.votes]
        return self._completed(ledger, {"rows": rows})

    def correct(self, form: Correction) -> Json:
        """It always overrules: a vote could tie, even with one that is not in the journal yet."""
        ledger = self._ledger()
        example = ledger.examples.by_id.get(form.id)
        if example is None or not example.votes:
            raise InputError(f"{quoted(form.id)} has no answer, or it was erased or retracted")
        _check(ledger, example, form)
        # It is for the first query, so that a second opinion or a review stays open.
        key = Key(form.id, 1 + ledger.erased.past_rounds(form.id))
        reply = Reply(
            key,
            form.labels,
            annotator=form.annotator,
            again=True,
            overrules=True,
            revision=ledger.revision,
        )
        self._oracle.session.publish([reply])
        present = [name for name in ledger.labels.current.names if form.labels[name]]
        replaces = _source(example, form.annotator)
        self._sent[form.id] = _Sent(form.annotator, present, replaces, key.round)
        return self.refresh(Shown(ids=[form.id]))

    def _ledger(self) -> Ledger:
        if (ledger := self._oracle.stream.ledger) is None:
            raise NotReady(self._oracle.stream.caveat)
        return ledger

    def _completed(self, ledger: Ledger, page: Json) -> Json:
        """With the labels to correct by, and the corrections that are on their way."""
        examples = ledger.examples.by_id
        self._sent = {
            id_: sent
            for id_, sent in self._sent.items()
            if id_ in examples and _source(examples[id_], sent.annotator) == sent.replaces
        }
        for each in page["rows"]:
            if (sent := self._sent.get(each["id"])) and sent.round == each["round"]:
                each["waiting"] = {"annotator": sent.annotator, "present": sent.present}
        return page | label_set(ledger)


def _source(example: Example, annotator: str) -> Source | None:
    vote = example.heard.get(annotator)
    return vote.source if vote else None


def _check(ledger: Ledger, example: Example, form: Correction) -> None:
    labels = ledger.labels.current
    if is_other(instance_card(example.instance, ledger), form.digest):
        raise InputError(f"{quoted(form.id)} {OTHER_CONTENT}")
    if not ledger.config.annotator_weights.get(form.annotator, 1.0):
        raise InputError(f"{quoted(form.annotator)} has the weight 0, so it would not count")
    if not ledger.fits(example.instance):
        raise InputError(f"{quoted(form.id)} has not the stream's width; send it again first")
    if form.labels.keys() != labels.by_name.keys():
        raise InputError("the stream's labels have changed; look again")
    present = frozenset(labels.by_name[name] for name, applies in form.labels.items() if applies)
    if broken := labels.rules.broken(present, labels.every):
        raise InputError(f"it breaks the rule {broken[0]}")
    for name, vote in example.votes.items():
        if name != form.annotator and vote.source.timestamp > form.seen:
            raise InputError(f"{quoted(name) if name else 'someone'} has just answered; look again")


def history_api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api, view = APIRouter(prefix="/history"), HistoryView(oracle)
    add_job(api, "/search", Search, view.search, oracle, settings)
    add_job(api, "/rows", Shown, view.refresh, oracle, settings)
    add_job(api, "/corrections", Correction, view.correct, oracle, settings)
    return api
