"""Past answers: finding them, showing an instance's beside one another, and correcting them."""

from collections.abc import Iterator

from pydantic import ConfigDict, Field

from askwise.service.core.instance import Instance, Json
from askwise.service.core.reports.annotations import agreement
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement, Vote
from askwise.service.errors import InputError, quoted
from askwise.service.messages import Answer
from askwise.service.oracles.web.cards import OTHER_CONTENT, instance_card, is_other, label_set
from askwise.service.oracles.web.forms import Form, Name
from askwise.service.oracles.web.tasks import DESK
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key

PAGE = 20


class Filter(Form):
    """Every condition that is given must hold."""

    model_config = ConfigDict(extra="forbid")

    text: str = Field(default="", max_length=500)
    label: str | None = None
    annotator: str | None = None  # "" finds the answers that have no name
    disputed: bool = False
    before: int | None = Field(default=None, ge=0)  # an earlier page's `older`


class Shown(Form):
    ids: list[str] = Field(max_length=PAGE)


class Correction(Form):
    """`labels` judges every label. `seen` is the time of the latest answer that was on show."""

    annotator: Name
    id: str
    labels: dict[str, bool]
    seen: int
    digest: str | None = None


def search(ledger: Ledger, form: Filter) -> Json:
    examples = ledger.examples.by_id.values()
    return (
        find(ledger, form)
        | label_set(ledger)
        | {
            "annotators": sorted({name or "" for each in examples for name in each.votes}),
            "disputes": sum(bool(disputed(ledger, each)) for each in examples),
            "agreement": list(agreement(ledger).items()),
        }
    )


def refresh(ledger: Ledger, shown: Shown) -> Json:
    """Those rows as they are now, less the erased and the retracted."""
    found = map(ledger.examples.by_id.get, shown.ids)
    return {"rows": [row(ledger, each) for each in found if each and each.votes]} | label_set(
        ledger
    )


def correction(ledger: Ledger, form: Correction) -> Answer:
    """It always overrules, since a vote could tie."""
    example = ledger.examples.by_id.get(form.id)
    if example is None or not example.votes:
        raise InputError(f"{quoted(form.id)} has no answer, or it was erased or retracted")
    _check(ledger, example, form)
    # It is for the first round, so that a second opinion or a review stays open.
    key = Key(form.id, 1 + ledger.erased.past_rounds(form.id))
    return answer_to(
        key,
        form.labels,
        annotator=form.annotator,
        desk=DESK,
        overrules=True,
        labels_revision=ledger.revision,
    )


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


def find(ledger: Ledger, search: Filter) -> Json:
    """One page, newest first. A page begins at an instance, so new answers do not shift it."""
    found = list(_matches(ledger, search))[::-1]
    newer = 0 if search.before is None else sum(place >= search.before for place, _ in found)
    page = found[newer : newer + PAGE]
    return {
        "rows": [row(ledger, example) for _, example in page],
        "total": len(found),
        "newer": newer,
        "older": page[-1][0] if newer + PAGE < len(found) else None,
    }


def row(ledger: Ledger, example: Example) -> Json:
    labels, weights = ledger.labels.current, ledger.config.annotator_weights

    def named(judgement: Judgement) -> Json:
        return {
            "present": labels.named(judgement.present),
            "unjudged": labels.named(labels.every - judgement.judged),
        }

    answers = [
        named(vote.judgement)
        | {
            "annotator": annotator or "",
            "time": vote.source.timestamp,
            "skipped": not vote.judgement.judged,
            "overrules": vote.overrules,
            "counts": bool(weights.get(annotator or "", 1.0)),
        }
        for annotator, vote in sorted(example.votes.items(), key=lambda each: each[1].source)
    ]
    return instance_card(example.instance, ledger) | {
        "answers": answers,
        "verdict": named(example.consensus),
        "tied": labels.named(ledger.examples.voting.tied(example.votes)),
        "disputed": labels.named(disputed(ledger, example)),
    }


def disputed(ledger: Ledger, example: Example) -> frozenset[int]:
    return ledger.labels.current.every & ledger.examples.voting.disputed(example.votes)


def _matches(ledger: Ledger, search: Filter) -> Iterator[tuple[int, Example]]:
    words = search.text.casefold().split()
    number = ledger.labels.current.by_name.get(search.label or "")
    for place, example in enumerate(ledger.examples.by_id.values()):
        if not (votes := _votes_of(example, search.annotator)):
            continue
        if search.disputed:
            numbers = disputed(ledger, example)
            if not numbers or (search.label is not None and number not in numbers):
                continue
        elif search.label is not None:
            implied = search.annotator is None and number in example.consensus.present
            if not implied and not any(number in vote.judgement.present for vote in votes):
                continue
        if not words or all(map(_searchable(example.instance).__contains__, words)):
            yield place, example


def _votes_of(example: Example, annotator: str | None) -> list[Vote]:
    return [vote for name, vote in example.votes.items() if annotator in (None, name or "")]


def _searchable(instance: Instance) -> str:
    named = instance.features if isinstance(instance.features, dict) else None
    return " ".join(_values([instance.id, instance.text, named, instance.meta])).casefold()


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield str(value)
