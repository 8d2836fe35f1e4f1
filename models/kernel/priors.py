"""What the regression starts from: each label's base rate, and its weighted label priors.

Leave-one-out residuals are linear in the targets. So the residual of a label less its weighted
label priors is that of the label less those of its label priors, and the best weights are a small
least squares.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askwise.models.features import Bools, Floats

_ENOUGH_POSITIVES = 50
_ENOUGH_DENIALS = 15


def volunteered(targets: Floats) -> Bools:
    """The positives of rows that leave labels unjudged and deny none."""
    rows = np.isnan(targets).any(axis=1) & ~(targets == 0).any(axis=1)
    return np.asarray((targets == 1) & rows[:, None])


@dataclass(frozen=True)
class Counts:
    positive: Floats
    judged: Floats
    # Of rows that leave labels unjudged: the volunteered positives, and the negatives.
    partial: Floats | None = None

    @staticmethod
    def of(targets: Floats) -> "Counts":
        judged = np.asarray(np.sum(~np.isnan(targets), axis=0), dtype=np.float64)
        denied = (targets == 0) & np.isnan(targets).any(axis=1, keepdims=True)
        partial = np.sum([volunteered(targets), denied], axis=1, dtype=float)
        return Counts(np.nansum(targets, axis=0, dtype=np.float64), judged, partial)

    def plus(self, targets: Floats, sign: int) -> "Counts":
        more, partial = Counts.of(targets), self.partial
        if partial is not None and more.partial is not None:
            partial = partial + sign * more.partial
        positive, judged = self.positive + sign * more.positive, self.judged + sign * more.judged
        return Counts(positive, judged, partial)

    def biased(self) -> Floats:
        """How many positives were given because they are positives, and so say nothing of a rate.

        Where a label is often denied on its own too, people judge label by label, and none is.
        """
        if self.partial is None:
            return np.zeros_like(self.judged)
        examples, denials = self.partial
        return np.asarray(examples * np.maximum(1 - (denials / _ENOUGH_DENIALS) ** 3, 0))

    def fair(self, targets: Floats) -> Floats:
        """The targets with the biased positives as not judged."""
        return np.where(volunteered(targets) & (self.biased() > 0), np.nan, targets)

    def debiased(
        self, scores: Floats, rates: Floats, prior: Floats | float
    ) -> tuple[Floats, Floats]:
        """The scores and the base rates as they would be had examples not been sought out.

        `prior` is the scores' part that needs no answers. The rest counts for less, the more of the
        label's answers are biased, and for nothing if all are.
        """
        biased = self.biased()
        fair = Counts(self.positive - biased, self.judged - biased).rates()
        trust = (1 - biased / np.maximum(self.judged, 1)) ** 2
        unbiased = fair + prior + trust * (scores - rates - prior)
        scores = np.where(biased > 0, unbiased, scores).astype(scores.dtype)
        return scores, np.where(biased > 0, fair, rates)

    def without_each(self, targets: Floats) -> "Counts":
        """Rows x labels: the counts as they would be without that row."""
        return Counts(self.positive - np.nan_to_num(targets), self.judged - ~np.isnan(targets))

    def neglect(self) -> Floats:
        """From 0 to 1: how far a label lags the most judged one. It fades as positives come in."""
        behind = 1 - (self.judged + 1) / (self.judged.max() + 1)
        return np.asarray(behind * _ENOUGH_POSITIVES / (_ENOUGH_POSITIVES + self.positive))

    def rates(self) -> Floats:
        """Strictly between 0 and 1, by one imagined row that has about one label."""
        imagined = 1 / (self.positive.shape[-1] + 1)
        return np.asarray((self.positive + imagined) / (self.judged + 1))


# In squared residuals, of which a row with a full label prior brings about one.
_PULL_TO_USUAL, _PULL_TO_SHARED = 1.0, 12.0
_SWEEPS = 40


class PriorFit(NamedTuple):
    weights: Floats  # label priors x labels
    residuals: Floats  # rows x labels, as if the row had no say in the weights either


def fit_prior(residuals: Floats, prior_residuals: Floats, usual: Floats) -> PriorFit:
    """First one weight a label prior for all labels, and then each label's own, pulled toward that.

    No weight is negative, so a name that misleads only loses its say. `residuals` is NaN where a
    label was not judged, and `prior_residuals` is label priors x rows x labels.
    """
    label_priors = np.where(np.isnan(residuals), 0, prior_residuals).transpose(2, 0, 1)
    grams = label_priors @ label_priors.transpose(0, 2, 1)
    moments = np.einsum("lcr,rl->lc", label_priors, np.nan_to_num(residuals))
    identity = np.eye(len(usual))
    shared = _least_squares(
        grams.sum(axis=0, keepdims=True) + _PULL_TO_USUAL * identity,
        moments.sum(axis=0, keepdims=True) + _PULL_TO_USUAL * usual,
    )
    grams += _PULL_TO_SHARED * identity
    weights = _least_squares(grams, moments + _PULL_TO_SHARED * shared).T
    leverages = np.einsum("lcr,lcr->rl", label_priors, np.linalg.inv(grams) @ label_priors)
    return PriorFit(weights, (residuals - weighted(prior_residuals, weights)) / (1 - leverages))


def weighted(label_priors: Floats, weights: Floats) -> Floats:
    return np.asarray(np.einsum("crl,cl->rl", label_priors, weights.astype(label_priors.dtype)))


def _least_squares(grams: Floats, moments: Floats) -> Floats:
    """Non-negative, for many small problems at once, by coordinate descent."""
    weights = np.zeros_like(moments)
    for _ in range(_SWEEPS):
        for label_prior in range(moments.shape[1]):
            slack = moments[:, label_prior] - np.einsum("lc,lc->l", grams[:, label_prior], weights)
            weights[:, label_prior] = np.maximum(
                weights[:, label_prior] + slack / grams[:, label_prior, label_prior], 0
            )
    return weights
