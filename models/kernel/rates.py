"""How often each label applies."""

from dataclasses import dataclass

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
