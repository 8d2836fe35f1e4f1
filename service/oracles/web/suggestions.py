"""Keeping suggestions and marks ready for the queries that wait, so that no request waits."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple, TypeAlias

from pydantic import Field

from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json
from askwise.service.core.occlusion import Effort, Reason, Word, dotted, weigh
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained, name_labels
from askwise.service.oracles.web.forms import Form, Ticket
from askwise.service.oracles.web.own_model import Background
from askwise.service.serialization.queries import Key, key_of

logger = logging.getLogger(__name__)

ModelSource: TypeAlias = Callable[[], tuple[Ledger, Trained] | None]

_KEPT_FRESH = 256  # queries at the head of the queue
_MOST_MARKED = 256
_PROBABILITIES_SHOWN = 10
_EFFORT = Effort(trials=512, embedded_trials=96, size=2_000_000)  # someone is reading meanwhile
_WORDS_A_LABEL = 4
_SHARE_OF_STRONGEST = 0.3  # marking every word that counts a little would mark nothing out
_PLACES_A_WORD = 20


class Shown(Ticket):
    suggested: list[str] = Field(default=[], max_length=100)


class ShownForm(Form):
    """The queries that a page holds, each with the labels whose words it would mark."""

    queries: list[Shown] = Field(max_length=100)


class _Subject(NamedTuple):
    key: Key
    labels: tuple[str, ...]


class _Marked(NamedTuple):
    version: int  # of the model
    marks: list[Json]


class _Ready:
    """What was worked out under one revision of the stream. A later one starts afresh."""

    def __init__(self, trained: Trained | None = None) -> None:
        self.basis = trained and trained.labels
        self.fresh: dict[Key, Json | None] = {}
        self.scored_by: Trained | None = None
        self.looked_at = -1  # the ledger's offset
        self.marked: dict[_Subject, _Marked] = {}
        self.to_mark: dict[_Subject, Instance] = {}

    def keep(self, marked: dict[_Subject, _Marked]) -> None:
        self.marked = dict([*(self.marked | marked).items()][-_MOST_MARKED:])
        for subject in marked:  # a page has asked again meanwhile
            self.to_mark.pop(subject, None)


class Suggestions:
    """Only the oracle's thread may use it. `model` is asked there, and must not wait.

    Without a model it adds nothing, and the page shows what was recorded with each query.
    """

    def __init__(self, model: ModelSource) -> None:
        self.model = model
        self._ready = _Ready()
        self._scoring = Background[tuple[_Ready, dict[Key, Json | None]]](rest=1)
        self._marking = Background[tuple[_Ready, dict[_Subject, _Marked]]]()
        self._now: tuple[Ledger, Trained] | None = None

    def step(self) -> None:
        """Take what has been worked out, and start on what is missing."""
        self._now = now if (now := self.model()) and _is_of_today(*now) else None
        if (self._now and self._now[1].labels) is not self._ready.basis:
            self._ready = _Ready(self._now and self._now[1])
        if scored := self._scoring.take():
            scored[0].fresh |= scored[1]
        if marked := self._marking.take():
            marked[0].keep(marked[1])
        if self._now and self._scoring.is_free:
            self._score(*self._now)
        if self._now and self._marking.is_free and self._ready.to_mark:
            subjects, self._ready.to_mark = self._ready.to_mark, {}
            self._marking.start(partial(_mark, self._ready, self._now[1], subjects))

    def added_to(self, lease: Json) -> Json:
        """Gives each card `fresh`. The page alone knows whether it is too late to use that."""
        self.step()
        for card in lease["queries"]:
            if card["reason"] == "strategy" and (fresh := self._ready.fresh.get(key_of(card))):
                card["fresh"] = fresh
        return lease

    def of(self, form: ShownForm) -> Json:
        """What is ready now. `marks` is None while they are being worked out."""
        self.step()
        found = list(self._known(form, *self._now)) if self._now else []
        self.step()
        return {"queries": found}

    def _known(self, form: ShownForm, ledger: Ledger, trained: Trained) -> Iterator[Json]:
        ready = self._ready
        for shown in form.queries:
            if (instance := _suggestible(ledger, trained, shown.key)) is None:
                continue
            labels = tuple(name for name in shown.suggested if name in trained.labels.by_name)
            subject = _Subject(shown.key, labels)
            marked = ready.marked.get(subject) if labels else _Marked(trained.version, [])
            if marked is None or marked.version != trained.version:
                ready.to_mark[subject] = instance
            fresh = ready.fresh.get(shown.key)
            yield shown.key._asdict() | {"fresh": fresh, "marks": marked and marked.marks}

    def _score(self, ledger: Ledger, trained: Trained) -> None:
        ready = self._ready
        is_same_model = ready.scored_by is trained
        if is_same_model and ready.looked_at == ledger.offset:
            return
        ready.scored_by, ready.looked_at = trained, ledger.offset
        waiting = dict(islice(_waiting(ledger, trained), _KEPT_FRESH))
        ready.fresh = {key: fresh for key, fresh in ready.fresh.items() if key in waiting}
        due = {k: each for k, each in waiting.items() if not (is_same_model and k in ready.fresh)}
        if due:
            self._scoring.start(partial(_suggest, ready, trained, due))


def _is_of_today(ledger: Ledger, trained: Trained) -> bool:
    """It may lack the last answers, but no label, target, rule, erasure or retraction."""
    return trained.labels is ledger.labels.current and trained.generation == ledger.generation


def _waiting(ledger: Ledger, trained: Trained) -> Iterator[tuple[Key, Instance]]:
    """In the order in which the page serves them: the expired come last."""
    for id_, _ in ledger.queries.unanswered():
        key = Key(id_, 1 + ledger.erased.past_rounds(id_))
        if instance := _suggestible(ledger, trained, key):
            yield key, instance


def _suggestible(ledger: Ledger, trained: Trained, key: Key) -> Instance | None:
    """Audits, second opinions and reviews are judged with no help from the model.

    So is a check of the first annotator, whose answer the model has learned and would give away.
    """
    query = ledger.queries.first.get(key.id)
    if query is None or query.asked.reason != "strategy" or ledger.queries.of(key.id).check:
        return None
    asked = query.asked
    is_this_round = key.round == ledger.public_round(asked)
    knows_as_much = trained.version >= min(asked.model_version, ledger.examples.version)
    usable = is_this_round and knows_as_much and ledger.fits(asked.instance)
    return asked.instance if usable else None


def _suggest(
    ready: _Ready, trained: Trained, instances: dict[Key, Instance]
) -> tuple[_Ready, dict[Key, Json | None]]:
    try:
        found = _suggestions(trained, list(instances.values()))
    except Exception as error:  # a user's model may raise anything
        logger.info("The page keeps the recorded suggestions, since the model failed: %s", error)
        return ready, dict.fromkeys(instances)
    return ready, dict(zip(instances, found, strict=True))


def _mark(
    ready: _Ready, trained: Trained, subjects: dict[_Subject, Instance]
) -> tuple[_Ready, dict[_Subject, _Marked]]:
    found = {}
    for subject, instance in subjects.items():
        try:
            found[subject] = _Marked(trained.version, _marks(trained, instance, subject.labels))
        except Exception as error:
            logger.info("The page marks no words, since the model failed: %s", error)
            found[subject] = _Marked(trained.version, [])
    return ready, found


def _suggestions(trained: Trained, instances: Sequence[Instance]) -> list[Json | None]:
    """As a query asked now would have them, by targets and rules. None where the model fails."""
    names = trained.labels.names
    prediction, refused = predict_around_refusals(
        lambda features: trained.suggest(features, keep=False), encode(instances), len(names)
    )
    return [
        None if row in refused else {"suggested": labels, "probabilities": likeliest}
        for row, (labels, likeliest) in enumerate(
            name_labels(prediction, names, _PROBABILITIES_SHOWN)
        )
    ]


def _marks(trained: Trained, instance: Instance, labels: Sequence[str]) -> list[Json]:
    """Where the words stand that speak most for each label, the strongest first.

    Offsets count code points. `field` is the dotted name of a feature, or None for the text.
    """
    reasons = weigh(trained, instance, labels, _EFFORT).reasons
    found = [(*each, label) for label in labels for each in _strongest_words(reasons[label])]
    return [
        {"label": label, "field": dotted(path) if path else None, "start": start, "end": end}
        for word, _, label in sorted(found, key=lambda each: -each[1])
        for path, spans in word.spans.items()
        for start, end in spans[:_PLACES_A_WORD]
    ]


def _strongest_words(reasons: list[Reason]) -> list[tuple[Word, float]]:
    """A word must count beside the instance's other features too, or it is not what is behind."""
    in_favour = [reason for reason in reasons if reason.weight > 0]
    clear = takewhile(lambda r: r.weight >= _SHARE_OF_STRONGEST * in_favour[0].weight, in_favour)
    return [(r.part, r.weight) for r in clear if isinstance(r.part, Word)][:_WORDS_A_LABEL]
