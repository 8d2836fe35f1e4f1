"""One check: a frozen model, the order in which its rows are asked for, and what the answers show.

Nothing of it is stored but the moment of the freeze. So whatever has changed since, such as the
rows, the rules or an answer, the sample is the first rows of the order that have had their reply.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Bools, Floats, Ints
from askwise.service.core.batch import Batch
from askwise.service.core.finishing.frame import File, Frame, lots_of, scored
from askwise.service.core.finishing.goals import in_force, shortfalls
from askwise.service.core.finishing.sample import GIVEN, Sample, Totals, tallies
from askwise.service.core.finishing.trust import Trust
from askwise.service.core.prediction.decider import Decider
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.prediction.thresholds import normalised
from askwise.service.core.reports.confusions import Confusion, confusions
from askwise.service.core.state.entries import Goal
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.plan import Freeze
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained

# By measure: the weight that all rows have alike, and the power of doubt that mends. The last few
# rows with a label are those that the model does not see, so recall looks everywhere.
_SHAPES = {"f1": (0.3, 3), "rows": (0.3, 4), "recall": (3.0, 1)}
_STEEP_WEIGHT, _MENDABLE_ROWS = 3, 4000


class Findings(NamedTuple):
    checked: int  # the first rows of the order, which have all had a reply
    skipped: int  # those of them that are not wholly judged
    unjudged: int  # the file's rows, with copies, that had a reply and are not wholly judged
    answered: int  # those that are
    outside: int  # the answers since the freeze that are not of the sample
    found: Floats  # the total of the tallies that the sample has mended
    # With unjudged labels as the model expects them, and then as right and wrong in each way.
    cases: list[Totals]
    trust: Trust
    confusions: list[Confusion]  # the model's, before the sample mended them

    @property
    def sampled(self) -> int:
        """The random rows on which the intervals rest."""
        return self.checked + self.trust.sampled

    def figures(self, z: float) -> dict[str, Floats]:
        each = [totals.figures(z) for totals in self.cases]
        stacked = {name: np.array([one[name] for one in each]) for name in each[0]}
        return {
            name: np.array([ends[0, 0], ends[:, 1].min(axis=0), ends[:, 2].max(axis=0)])
            for name, ends in stacked.items()
        }


class Check:
    def __init__(self, ledger: Ledger, freeze: Freeze, latest: Trained, file: File) -> None:
        self._ledger, self._file, self.freeze = ledger, file, freeze
        self.trained = trained = frozen(latest, ledger, freeze)
        self._earlier = set(islice(ledger.examples.by_id, freeze.known))
        frame = file.frame(ledger, freeze.number, freeze.known, self._earlier.__contains__)
        own = scored(trained, frame.batch)
        goals, rows = in_force(freeze.goals, trained.labels), (1 / frame.chances).sum()
        single = trained.labels.is_single
        chances = normalised(own.probabilities) if single else own.probabilities
        weights = frame.copies * _weights(goals, chances, trained.labels, rows)
        keys = lots_of(frame.batch.ids, ledger.config.seed, freeze.number) / weights
        order = np.argsort(keys)
        self.frame = Frame(frame.batch.take(order), frame.copies[order], frame.chances[order])
        self.prediction = _decided(trained, _take(own, order))
        expected = tallies(self.prediction.decisions, self.prediction.probabilities, single)
        self.sample = Sample(expected, *self.frame[1:], weights[order], keys[order])
        self._places = {id_: place for place, id_ in enumerate(self.frame.batch.ids)}
        self._others: dict[str, tuple[Floats, Floats]] = {}  # predictions outside the frame

    def findings(self, is_closed: Callable[[str], bool], goals: Sequence[Goal]) -> Findings:
        ledger, labels, ids = self._ledger, self.trained.labels, self.frame.batch.ids
        examples, pending = ledger.examples.by_id, ledger.pending
        replied = (is_closed(id_) and id_ not in pending for id_ in ids)
        checked = next((place for place, has in enumerate(replied) if not has), len(ids))
        rows, settled = dict.fromkeys(ids[:checked]), Counter[Judgement]()
        copies = self._file.copies_of(ledger)
        trust = Trust(ledger, self._earlier, copies)
        for id_, example in examples.items():
            if id_ in self._earlier and trust.is_settled(id_, example):
                settled[example.consensus] += copies[id_]
            elif copies[id_]:
                rows[id_] = None
        counts = np.array([copies[id_] or self.frame.copies[self._places[id_]] for id_ in rows])
        prediction = self._predicted(list(rows))
        known = {at: examples[id_] for at, id_ in enumerate(rows) if id_ in examples}
        final = final_labels(prediction, labels, self.trained.decider.rules, known, {})
        judged = final.judged & ~trust.unseen(known, len(rows))
        is_whole = np.asarray(judged.all(axis=1))
        is_new = [id_ not in self._earlier for id_ in rows]
        before = _total(settled, self.trained)

        cases, mended = list[Totals](), []
        for truth in self._truths(final.labels, judged, prediction, before, goals):
            found = tallies(prediction.decisions, truth, labels.is_single, is_chance=not cases)
            delivered = tallies(final.labels, truth, labels.is_single, is_chance=not cases)
            mended.append((counts * is_new) @ found)
            outside = (counts * is_new)[checked:] @ found[:, checked:]
            certain = before + counts @ delivered
            totals = self.sample.totals(found[:, :checked], outside, certain)
            cases.append(trust.added_to(totals, list(rows), truth, is_chance=not cases))
        stands_for = (self.frame.copies / self.sample.chances(checked))[:checked]
        model, true = prediction.decisions[:checked], final.labels[:checked]
        return Findings(
            checked,
            skipped=int((~is_whole[:checked]).sum()),
            unjudged=int(counts @ ~is_whole),
            answered=int(counts @ is_whole) + settled.total(),
            outside=sum(is_new) - checked,
            found=mended[0],
            cases=cases,
            trust=trust,
            confusions=confusions(model, true, labels.names, stands_for * is_whole[:checked]),
        )

    def share_missed(self, label: int, count: int) -> float:
        """Of the last so many answers before the freeze, the share that found the label missing."""
        ledger, known = self._ledger, self.freeze.known
        last = islice(ledger.examples.by_id.items(), max(known - count, 0), known)
        found = (ledger.first_query(id_) for id_, each in last if label in each.consensus.present)
        return sum(not asked or label not in ledger.predicted(asked) for asked in found) / count

    def _truths(
        self,
        given: Bools,
        judged: Bools,
        prediction: Prediction,
        before: Floats,
        goals: Sequence[Goal],
    ) -> list[Floats]:
        """People skip the hard rows, so nothing is assumed of a label that was left unjudged.

        A row that is wrong has no label that it was given, and lacks as many as a row usually has,
        at least one. Any label with a target is among those.
        """
        truths = [np.where(judged, given, prediction.probabilities)]
        if judged.all():
            return truths
        likely = np.where(judged | given, 0, prediction.probabilities + 1e-9)
        usual = max(1.0, before[GIVEN, -2] / max(before[GIVEN, -1], 1))
        lacked = np.minimum(1, usual * likely / np.maximum(likely.sum(axis=1, keepdims=True), 1e-9))
        columns = self.trained.labels.columns
        lacked[:, [columns[goal.label] for goal in goals if goal.label is not None]] = 1
        for kept, lacks in product((0, 1), (0, 1)):
            truths.append(np.where(judged, given, np.where(given, kept, lacks * lacked)))
        return truths

    def _predicted(self, ids: list[str]) -> Prediction:
        places, others, held = self._places, self._others, self.prediction
        if new := [id_ for id_ in ids if id_ not in places and id_ not in others]:
            batch = Batch.of([self._ledger.examples.by_id[id_].instance for id_ in new])
            more = _decided(self.trained, scored(self.trained, batch))
            others |= zip(new, zip(more.probabilities, more.decisions, strict=True), strict=True)
        rows = [
            others.get(id_) or (held.probabilities[places[id_]], held.decisions[places[id_]])
            for id_ in ids
        ]
        table = np.array(rows, dtype=np.float32).reshape(len(ids), 2, held.decisions.shape[1])
        return Prediction(table[:, 0], table[:, 1] > 0)


def frozen(latest: Trained, ledger: Ledger, freeze: Freeze | None = None) -> Trained:
    """The model that labels the file. It follows from the log, so a restart gives the same."""
    freeze = freeze or ledger.plan.freeze
    if freeze is None or (learned := freeze.learned) == range(latest.start, latest.version):
        return latest
    lessons = latest.pipeline.lessons(ledger, learned.start).first(len(learned))
    model = latest.pipeline.model.learn(lessons)
    decider = Decider.of(ledger.config, model, lessons)
    return replace(latest, start=learned.start, lessons=lessons, model=model, decider=decider)


def _decided(trained: Trained, own: Prediction) -> Prediction:
    decides = trained.version or trained.predict_from_names
    return (trained.decider.decide if decides else trained.decider.undecided)(own)


def _take(prediction: Prediction, rows: Ints) -> Prediction:
    return Prediction(prediction.probabilities[rows], prediction.decisions[rows])


def _weights(goals: Sequence[Goal], probabilities: Floats, labels: LabelSet, rows: float) -> Floats:
    """They do not go by the decisions, so that other thresholds or rules keep the sample.

    The root of a row's doubt measures best. A high power of it mends most. That pays where the
    model is not far past the target, in a file so small that a check's answers lift its quality.
    """
    weights = np.zeros(len(probabilities))
    for goal in goals or [Goal("f1", 1)]:
        doubts = shortfalls(goal, probabilities * (1 - probabilities), labels)
        whole = (
            len(doubts) if goal.measure == "rows" else shortfalls(goal, probabilities, labels).sum()
        )
        need = np.clip(doubts.sum() / max(whole * (1 - goal.level), 1e-9) - 0.5, 0, 1)
        steep = need * min(1, _MENDABLE_ROWS / max(rows, 1)) * bool(goals)
        even, highest = _SHAPES[goal.measure]
        for power, weight in (0, max(even, 1 - need)), (0.5, 1), (highest, _STEEP_WEIGHT * steep):
            weights += weight * doubts**power * len(doubts) / max((doubts**power).sum(), 1e-99)
    return weights


def _total(answers: Mapping[Judgement, int], trained: Trained) -> Floats:
    """The tallies of so many rows with each of these whole answers."""
    labels = trained.labels
    total = np.zeros((3, len(labels.names) + 2))
    for (present, _), count in answers.items():
        total[GIVEN, [*(labels.columns[n] for n in present & labels.every), -1]] += count
    total[GIVEN, -2] = total[GIVEN, :-2].sum()
    return total
