"""Finding the answers in a ledger, and showing each instance's beside one another."""

from collections.abc import Iterator

from pydantic import ConfigDict, Field

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement, Vote, tied, weighed
from askwise.service.oracles.web.cards import instance_card
from askwise.service.oracles.web.forms import Form

PAGE = 20


class Search(Form):
    """Every condition that is given must hold."""

    model_config = ConfigDict(extra="forbid")

    text: str = Field(default="", max_length=500)
    label: str | None = None
    annotator: str | None = None  # "" finds the answers that have no name
    disputed: bool = False
    before: int | None = Field(default=None, ge=0)  # an earlier page's `older`


def find(ledger: Ledger, search: Search) -> Json:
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
        "tied": labels.named(tied(example.votes, weights)),
        "disputed": labels.named(disputed(ledger, example)),
    }


def disputed(ledger: Ledger, example: Example) -> frozenset[int]:
    """The labels on which the votes differ. Overruling settles that, until someone differs anew."""
    if len(example.votes) < 2:
        return frozenset()
    yes, no = set[int](), set[int]()
    counted = (vote for vote, _ in weighed(example.votes, ledger.config.annotator_weights))
    for vote in sorted(counted, key=lambda vote: vote.source):
        present, judged = vote.judgement
        if vote.overrules:
            yes, no = yes - judged, no - judged
        yes, no = yes | present, no | (judged - present)
    return ledger.labels.current.every & yes & no


def _matches(ledger: Ledger, search: Search) -> Iterator[tuple[int, Example]]:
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
