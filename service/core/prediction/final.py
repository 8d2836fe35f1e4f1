"""An instance's final labels, and where they came from. Whatever delivers labels asks here."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from askwise.models.base import Prediction
from askwise.models.features import Bools, Floats
from askwise.service.core.prediction.rules import RuleKeeper
from askwise.service.core.state.examples import Example
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.votes import NOTHING, Judgement, as_targets, completed


class Final(NamedTuple):
    labels: Bools  # rows x labels
    judged: Bools  # those that an answer or the file gave; the others are the model's
    sources: NDArray[np.str_]  # for each row: answer, file, mixed or model
    single_label: bool

    def confidence(self, probabilities: Floats) -> Floats:
        """For each row, the model's chance that all its labels are right. Answers are certain."""
        right = np.nan_to_num(np.where(self.labels, probabilities, 1 - probabilities))
        return all_right(np.where(self.judged, 1.0, right), self.single_label)


def all_right(right: Floats, single_label: bool) -> Floats:
    """From each label's chance to be right, each row's. A single label decides the others."""
    rows = right.min(axis=1) if single_label else right.prod(axis=1, dtype=float)
    return np.asarray(rows, dtype=float)


def final_labels(
    prediction: Prediction,
    labels: LabelSet,
    rules: RuleKeeper | None,
    examples: Mapping[int, Example],
    written: Mapping[int, Judgement],
) -> Final:
    """`examples` are the answers and `written` the file's own labels, for the rows with any.

    Label by label, the file's stands unless a correction has overruled the row. Then comes the
    answers' consensus, and then the model's decision, made to fit the others under the rules.
    """
    corrected = {row for row, each in examples.items() if _is_corrected(each)}
    standing = {row: each for row, each in written.items() if row not in corrected}
    if labels.is_single:  # a row whose label is retired needs another
        named = ((row, each) for row, each in standing.items() if each.present & labels.every)
        standing = {row: completed(each, labels.rules) for row, each in named}
    rows = sorted(examples.keys() | standing.keys())
    own = _table(standing, rows, labels)
    consensus = _table({row: each.consensus for row, each in examples.items()}, rows, labels)
    given = np.where(np.isnan(own), consensus, own)

    final, judged = prediction.decisions.copy(), np.zeros(prediction.decisions.shape, bool)
    judged[rows] = known = ~np.isnan(given)
    in_part = known.any(axis=1) & ~known.all(axis=1)
    if rules and len(mixed := np.array(rows, dtype=int)[in_part]):
        final[mixed] = rules.fit(prediction.probabilities[mixed], final[mixed], given[in_part])
    final[rows] = np.where(known, given == 1, final[rows])

    sources = np.full(len(final), "model", dtype="U6")
    kinds = [~np.isnan(own).any(axis=1), known.all(axis=1), in_part]
    sources[rows] = np.select(kinds, ["file", "answer", "mixed"], "model")
    return Final(final, judged, sources, labels.is_single)


def _is_corrected(example: Example) -> bool:
    return any(vote.overrules for vote in example.votes.values())


def _table(judgements: Mapping[int, Judgement], rows: list[int], labels: LabelSet) -> Floats:
    return as_targets([judgements.get(row, NOTHING) for row in rows], labels.numbers)
