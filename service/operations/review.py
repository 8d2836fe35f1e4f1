"""The answers that the rest of the answers speak against most."""

from typing import NamedTuple

import numpy as np

from askwise.models.kernel import KernelModel
from askwise.service.core.instance import Instance
from askwise.service.core.reports.annotations import rule_breaks
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.routing import surprise
from askwise.service.core.training import Pipeline
from askwise.service.errors import InputError
from askwise.service.operations.export import tied_labels

_FEWEST_ANSWERS = 10
_LABELS_NAMED = 3


class Doubt(NamedTuple):
    instance: Instance
    doubt: float
    labels: list[str]  # as they were answered
    tied: list[str]  # the labels on which its annotators are tied
    expected: dict[str, float]  # the probabilities that differ most from the answer
    annotators: list[str | None]
    breaks: list[str]  # rules


def most_doubted(ledger: Ledger, pipeline: Pipeline, count: int) -> list[Doubt]:
    """By the kernel model, whatever the stream's: it alone can leave an answer out cheaply.

    The answers that break a rule come first, and are listed however few answers there are.
    """
    breaks, ties = rule_breaks(ledger), tied_labels(ledger)
    start, lessons = ledger.training_start(), pipeline.lessons(ledger)
    rows, names = lessons.current(), np.array(ledger.config.labels, dtype=object)
    if len(rows) < _FEWEST_ANSWERS and not breaks:
        raise InputError(f"a review takes {_FEWEST_ANSWERS} answers, and there are {len(rows)}")
    model = pipeline.model if isinstance(pipeline.model, KernelModel) else KernelModel()
    probabilities, targets = model.learn(lessons).left_out(lessons), lessons.targets(rows)
    doubts, found = surprise(probabilities, targets), []
    obeys = np.array([ledger.examples.lesson(start + row)[0].id not in breaks for row in rows])
    count = count if len(rows) >= _FEWEST_ANSWERS else min(count, int((~obeys).sum()))
    for at in np.lexsort((-doubts, obeys))[:count]:
        instance, _ = ledger.examples.lesson(start + rows[at])
        gaps = np.nan_to_num(np.abs(targets[at] - probabilities[at]))
        worst = [
            label for label in np.argsort(-gaps)[:_LABELS_NAMED] if gaps[label] >= gaps.max() / 2
        ]
        expected = {names[label]: round(float(probabilities[at, label]), 3) for label in worst}
        annotators = list(ledger.examples.by_id[instance.id].votes)
        labels = names[targets[at] == 1].tolist()
        doubt, broken = round(float(doubts[at]), 3), breaks.get(instance.id, [])
        tied = ties.get(instance.id, [])
        found.append(Doubt(instance, doubt, labels, tied, expected, annotators, broken))
    return found
