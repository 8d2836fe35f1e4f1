"""What is likeliest wrong: answers that the others speak against, and the model's own labels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from askwise.models.features import Floats
from askwise.models.kernel import KernelModel
from askwise.service.core.batch import Batch
from askwise.service.core.finishing.check import frozen
from askwise.service.core.instance import Instance
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.reports.annotations import rule_breaks
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.routing import surprise
from askwise.service.core.training import Pipeline, Trained
from askwise.service.errors import InputError
from askwise.service.operations.export import tied_labels
from askwise.service.serialization.checkpoint import backlog_starts, first_offsets
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.write import predicted_with_unsure
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Transport
from askwise.service.transports.reading import scan

_FEWEST_ANSWERS = 10
_LABELS_NAMED = 3
_RECORDS_AT_ONCE = 256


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
        expected = _widest(gaps, probabilities[at], ledger.config.labels)
        annotators = list(ledger.examples.by_id[instance.id].votes)
        labels = names[targets[at] == 1].tolist()
        doubt, broken = round(float(doubts[at]), 3), breaks.get(instance.id, [])
        tied = ties.get(instance.id, [])
        found.append(Doubt(instance, doubt, labels, tied, expected, annotators, broken))
    return found


class Guess(NamedTuple):
    instance: Instance
    confidence: float
    labels: list[str]  # as they are delivered
    closest: dict[str, float]  # the probabilities of the labels that are likeliest wrong


def likeliest_wrong(
    batches: Iterable[Batch], ledger: Ledger, trained: Trained, count: int
) -> list[Guess]:
    """Of the instances that have a label of the model's, those of the least confidence."""
    trained = frozen(trained, ledger)
    names, found = trained.labels.names, dict[str, Guess]()
    for whole in batches:
        if not len(batch := whole.without(ledger.erased.bars)):
            continue
        prediction, _ = predicted_with_unsure(batch, trained)
        probabilities, answered = np.nan_to_num(prediction.probabilities), ledger.examples.by_id
        examples = {at: answered[id_] for at, id_ in enumerate(batch.ids) if id_ in answered}
        final = final_labels(prediction, trained.labels, trained.decider.rules, examples, {})
        confidence = final.confidence(prediction.probabilities)
        ranked = (at for at in np.argsort(confidence, kind="stable") if not final.judged[at].all())
        for at in list({batch.ids[at]: at for at in ranked}.values())[:count]:
            gaps = np.abs(final.labels[at] - probabilities[at]) * ~final.judged[at]
            found[batch.ids[at]] = Guess(
                batch.instance(at),
                round(float(confidence[at]), 5),
                list(compress(names, final.labels[at])),
                _widest(gaps, probabilities[at], names),
            )
        found = dict(sorted(found.items(), key=lambda each: each[1].confidence)[:count])
    return list(found.values())


def backlog(transport: Transport, settings: Settings, ledger: Ledger) -> Iterator[Batch]:
    """The instances that may yet be asked for. Under a share, those that have not been read."""
    topics, reader = Topics.of(settings), InstanceReader.of(settings)
    committed = transport.committed(topics.group("workers"), topics.instances)
    starts = {
        **first_offsets(ledger, transport.topic_id(topics.instances)),
        **{partition: position.offset for partition, position in committed.items()},
        **backlog_starts(committed, ledger),
    }
    records = scan(transport, topics.instances, starts)
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield reader.instances(some, ledger.width)[0]


def _widest(gaps: Floats, probabilities: Floats, names: Sequence[str]) -> dict[str, float]:
    worst = (label for label in np.argsort(-gaps)[:_LABELS_NAMED] if gaps[label] >= gaps.max() / 2)
    return {names[label]: round(float(probabilities[label]), 3) for label in worst}
