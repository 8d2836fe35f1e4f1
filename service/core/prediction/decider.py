"""The one step between a model's probabilities and the decisions that are published."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from askwise.models.base import Model, Prediction
from askwise.models.distilled import DistilledModel
from askwise.models.features import Bools, Floats, Ints
from askwise.models.lessons import Lessons
from askwise.models.posterior import PosteriorModel
from askwise.service.core.prediction.rules import RuleKeeper, keeper_of
from askwise.service.core.prediction.thresholds import Evidence, normalised, threshold_for
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.settings import Target, target_of
from askwise.service.errors import InputError


@dataclass(frozen=True)
class Decider:
    """A function of the settings and the model, so a new setting needs no training."""

    targets: tuple[Target | None, ...]
    thresholds: Floats  # for each label, the probability above which it is predicted
    unmet: Bools  # the labels whose precision or recall the answers cannot show yet
    targeted: Bools  # the labels that `decide` speaks of; the others keep the model's decision
    unsure_odds: float | None
    evidence: Evidence | None = None  # kept, since it changes only when the model recalibrates
    rules: RuleKeeper | None = None
    single_label: bool = False

    @staticmethod
    def of(
        config: StreamConfig, model: Model, lessons: Lessons, earlier: "Decider | None" = None
    ) -> "Decider":
        targets = tuple(target_of(config.decide, label) for label in config.labels)
        evidence, single = None, config.single_label
        if any(target and target.needs_evidence for target in targets):
            evidence = Evidence.of(model, lessons, single, earlier.evidence if earlier else None)
        if earlier and evidence and evidence is earlier.evidence and targets == earlier.targets:
            thresholds, unmet = earlier.thresholds, earlier.unmet
        else:
            own = own_thresholds(model, len(targets), single)
            thresholds, unmet = _thresholds(targets, own, evidence)
        targeted = np.array([target is not None for target in targets], dtype=bool)
        rules = keeper_of(config.rules, config.labels, single)
        return Decider(targets, thresholds, unmet, targeted, config.unsure, evidence, rules, single)

    def decide(self, prediction: Prediction) -> Prediction:
        probabilities, own = self._published(prediction), prediction.decisions
        if self.single_label:
            best = np.nan_to_num(probabilities).argmax(axis=1)[:, None]
            own = (np.arange(own.shape[1]) == best) & ~np.isnan(probabilities)
        decisions, unsure = own, None
        if self.targeted.any():
            decisions = np.where(self.targeted, probabilities > self.thresholds, own)
        if self.rules:
            decisions = self.rules.obey(probabilities, decisions, self.thresholds, self.targeted)
        if self.unsure_odds:
            low, high = (_odds_times(self.thresholds, self.unsure_odds**power) for power in (-1, 1))
            unsure = (decisions != own) | ((probabilities > low) & (probabilities < high))
            if self.single_label:  # the likeliest label can be far below any threshold
                unsure |= decisions & (probabilities < high)
        return Prediction(probabilities, decisions, unsure)

    def undecided(self, prediction: Prediction) -> Prediction:
        """No label, but for those that a rule of exactly one demands."""
        probabilities = self._published(prediction)
        decisions = np.zeros(probabilities.shape, bool)
        if self.rules:
            decisions = self.rules.obey(probabilities, decisions, self.thresholds, self.targeted)
        return Prediction(probabilities, decisions)

    def _published(self, prediction: Prediction) -> Floats:
        own = prediction.probabilities
        return normalised(own) if self.single_label else own


def unsure_table(decider: Decider, prediction: Prediction) -> NDArray[np.int64]:
    """Where nothing is decided yet, every label is in doubt."""
    if not decider.unsure_odds:
        raise InputError("the setting `unsure` is off: turn it on with unsure=True")
    unsure = True if prediction.unsure is None else prediction.unsure
    return np.full(prediction.decisions.shape, unsure, dtype=np.int64)


def ranked_where(chosen: Bools, probabilities: Floats) -> tuple[Ints, Ints]:
    """The chosen labels of each row in turn, most probable first, and the bounds between rows."""
    rows, columns = np.nonzero(chosen)
    order = np.lexsort((-probabilities[rows, columns], rows))
    return columns[order], np.searchsorted(rows, np.arange(len(chosen) + 1))


def most_probable(probabilities: Floats, top: int) -> tuple[Ints, Floats]:
    """Each row's `top` labels, and their rounded probabilities."""
    best = np.argpartition(-probabilities, min(top, probabilities.shape[1] - 1), axis=1)[:, :top]
    order = np.argsort(-np.take_along_axis(probabilities, best, axis=1), axis=1, kind="stable")
    best = np.take_along_axis(best, order, axis=1)
    return best, np.take_along_axis(probabilities, best, axis=1).astype(float).round(5)


def _thresholds(
    targets: tuple[Target | None, ...], own: Floats, evidence: Evidence | None
) -> tuple[Floats, Bools]:
    thresholds, unmet, nothing = own.copy(), np.zeros(len(own), bool), np.zeros((0, len(own)))
    tables = (evidence.probabilities, evidence.truth) if evidence else (nothing, nothing)
    for label, target in enumerate(targets):
        if target:
            threshold = threshold_for(target, tables[0][:, label], tables[1][:, label], own[label])
            thresholds[label], unmet[label] = threshold.above, not threshold.met
    return thresholds, unmet


def own_thresholds(model: Model, labels: int, single_label: bool) -> Floats:
    """A half stands in where a model does not tell, and where the likeliest label wins."""
    if single_label:
        return np.full(labels, 0.5)
    if isinstance(model, DistilledModel):
        return model.calibration.thresholds.astype(float)
    told = model.thresholds() if isinstance(model, PosteriorModel) else 0.5
    return np.full(labels, told, dtype=float)


def _odds_times(probabilities: Floats, factor: float) -> Floats:
    return np.asarray(factor * probabilities / (1 + (factor - 1) * probabilities))
