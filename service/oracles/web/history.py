"""The list of rows: finding them, showing each one's answers side by side, and correcting them."""

from collections.abc import Iterator, Sequence
from heapq import nlargest

from askwise.service.core.instance import Json
from askwise.service.core.reports.annotations import agreement
from askwise.service.core.state.entries import Source
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement, Vote
from askwise.service.errors import InputError, quoted
from askwise.service.messages import Answer
from askwise.service.oracles.web.cards import OTHER_CONTENT, instance_card, is_other, label_set
from askwise.service.oracles.web.file import FileResults
from askwise.service.oracles.web.forms import PAGE, Filter, Form, Name
from askwise.service.oracles.web.search import Words
from askwise.service.oracles.web.tasks import DESK
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key


class Correction(Form):
    """`labels` judges every label. `seen` is the time of the latest answer that was on show."""

    annotator: Name
    id: str
    labels: dict[str, bool]
    seen: int
    digest: str | None = None


def listing(ledger: Ledger, form: Filter, file: FileResults | None) -> Json:
    """One page, and the rows on show as they are now, less the erased and the retracted."""
    if form.show in ("answers", "disputed"):
        ids, page = _answered(ledger, form)
    else:
        ids, page = file.find(form) if file else ([], {})
    examples = ledger.examples.by_id.values()
    return {
        "ids": ids,
        "rows": list(_rows(ledger, list(dict.fromkeys([*ids, *form.shown])), file)),
        **page,
        **label_set(ledger),
        "annotators": sorted({name or "" for each in examples for name in each.votes}),
        "disputes": sum(bool(disputed(ledger, each)) for each in examples),
        "agreement": list(agreement(ledger).items()),
    }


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


def _answered(ledger: Ledger, form: Filter) -> tuple[list[str], Json]:
    """Latest answer first. A page begins after an answer, so new ones do not shift it."""
    found = list(_matches(ledger, form))
    rest = [each for each in found if form.after is None or each[0] < tuple(form.after)]
    page = nlargest(PAGE, rest)
    following = page[-1][0] if len(rest) > PAGE else None
    counts = {"total": len(found), "before": len(found) - len(rest), "next": following}
    return [id_ for _, id_ in page], counts


def _rows(ledger: Ledger, ids: Sequence[str], file: FileResults | None) -> Iterator[Json]:
    labelled = file.labelled(ids) if file else {}
    for id_ in ids:
        example, asked = ledger.examples.by_id.get(id_), ledger.pending.get(id_)
        final: Json | None = labelled[id_][1] if id_ in labelled else None
        if final and final["source"] == "model" and asked and asked.asked.reason == "audit":
            final = {"source": "check"}  # which is judged with no help from the model
        state = {"final": final, "queued": asked is not None}
        if example and example.votes:
            yield instance_card(example.instance, ledger) | _answers(ledger, example) | state
        elif id_ in labelled:
            yield instance_card(labelled[id_][0], ledger) | state


def _answers(ledger: Ledger, example: Example) -> Json:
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
    return {
        "answers": answers,
        "verdict": named(example.consensus),
        "tied": labels.named(ledger.examples.voting.tied(example.votes)),
        "disputed": labels.named(disputed(ledger, example)),
    }


def disputed(ledger: Ledger, example: Example) -> frozenset[int]:
    return ledger.labels.current.every & ledger.examples.voting.disputed(example.votes)


def _matches(ledger: Ledger, search: Filter) -> Iterator[tuple[Source, str]]:
    words, number = Words.read(search.words), search.label
    for id_, example in ledger.examples.by_id.items():
        if not (votes := _votes_of(example, search.annotator)):
            continue
        if search.show == "disputed":
            numbers = disputed(ledger, example)
            if not numbers or (number is not None and number not in numbers):
                continue
        elif number is not None:
            implied = search.annotator is None and number in example.consensus.present
            if not implied and not any(number in vote.judgement.present for vote in votes):
                continue
        if not words or words.match(example.instance.to_json()):
            yield max(vote.source for vote in example.votes.values()), id_


def _votes_of(example: Example, annotator: str | None) -> list[Vote]:
    return [vote for name, vote in example.votes.items() if annotator in (None, name or "")]
