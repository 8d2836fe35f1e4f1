"""What a random sample of a file's rows shows of all their labels.

Theory of operation. The open rows stand in a random order, in which a row with more weight tends
to come sooner: its key is a uniform lot over its weight. However many of the first are answered,
each row had a known chance to be among them, which is its weight times the next key, up to 1
(priority sampling: Duffield, Lund and Thorup 2007). A total is then the model's expectation plus
the sample's residuals, each over its chance, so it holds however bad the model is.

Of a large file only a *frame* of rows is scored, which is a sample of the same kind.

All figures follow from three *tallies*: the labels that are false, missed and given. They have a
column for each label, one for all labels together, and one in which a row is a single label
that is false if any of its labels is wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askwise.models.features import Bools, Floats, Ints
from askwise.service.core.prediction.final import all_right

FALSE, MISSED, GIVEN = range(3)
ALL_LABELS, WHOLE_ROWS = -2, -1
_PRIOR_ERRORS = 4.0  # what the model's expectation is worth against the errors that a sample finds
_OWN_ERRORS = 2.0
_TINY = 1e-30
UNFORESEEN = 0.6  # the share of errors that may lie in any row, whatever the model expects


def tallies(given: Bools, truth: Floats, single_label: bool, is_chance: bool = True) -> Floats:
    """3 x rows x (labels + 2). The truth may be probabilities, or shares of a label that is due."""
    false, missed = np.where(given, 1 - truth, 0), np.where(given, 0, truth)
    errors = false + missed
    wrong = (
        1 - all_right(1 - errors, single_label) if is_chance else np.minimum(errors.sum(axis=1), 1)
    )
    parts = zip((false, missed, given), (wrong, 0 * wrong, 0 * wrong + 1), strict=True)
    columns = [np.column_stack([part, part.sum(axis=1), whole]) for part, whole in parts]
    return np.array(columns, dtype=float)


def draw(weights: Floats, lots: Floats, count: int) -> tuple[Ints, Floats]:
    """The places of `count` rows, and the chance that each had."""
    order = np.argsort(keys := lots / weights)
    next_key = keys[order[count]] if count < len(keys) else np.inf
    return order[:count], np.minimum(1, weights[order[:count]] * next_key)


class Totals(NamedTuple):
    """Of the tallies, which are 3 x (labels + 2)."""

    values: Floats  # the best estimate, the unbiased one, and the least and the most possible
    variance: Floats  # for the low end and for the high end
    slopes: Floats  # by how much each of those changes with the total
    correlation: float  # of the false and the missed labels, as one is often taken for another

    @property
    def estimate(self) -> Floats:
        return np.asarray(self.values[0])

    def figures(self, z: float) -> dict[str, Floats]:
        """By measure: the estimates, and the ends of score intervals of `z` standard errors."""
        best, fair, least, most = self.values
        shifts, sides = z**2 * self.slopes / 2, np.array([-1, 1])[:, None, None]
        ends = fair + shifts + sides * np.sqrt(z**2 * self.variance + shifts**2)
        ends = ends.clip([least, best], [best, most])
        return {name: self._figure(ends, name, measure) for name, measure in _MEASURES.items()}

    def _figure(self, ends: Floats, name: str, measure: Callable[..., Floats]) -> Floats:
        """The distances that each tally's own ends would cause add up in squares (Zou 2008)."""
        estimate, alone = measure(*self.estimate), np.eye(3, dtype=bool)[:, :, None]
        moves = [[measure(*np.where(one, end, self.estimate)) for one in alone] for end in ends]
        falls = np.maximum(estimate - np.min(moves, axis=0), 0)
        rises = np.maximum(np.max(moves, axis=0) - estimate, 0)
        together = 2 * self.correlation * (name == "f1")
        fall, rise = (
            np.sqrt(np.square(each).sum(axis=0) + together * each[FALSE] * each[MISSED])
            for each in (falls, rises)
        )
        top = np.inf if name == "count" else 1
        return np.array([estimate, estimate - fall, estimate + rise]).clip(0, top)


def _share(part: Floats, rest: Floats) -> Floats:
    part = np.maximum(part, 0)
    return np.asarray(np.divide(part, part + rest, out=np.ones_like(part), where=part + rest > 0))


_MEASURES: dict[str, Callable[..., Floats]] = {
    "count": lambda false, missed, given: given - false + missed,
    "precision": lambda false, missed, given: _share(given - false, false),
    "recall": lambda false, missed, given: _share(given - false, missed),
    "f1": lambda false, missed, given: _share(given - false, (false + missed) / 2),
}


@dataclass(frozen=True)
class Sample:
    """The frame's rows, in the order in which they are asked for."""

    expected: Floats  # tallies
    copies: Floats
    framed: Floats  # each row's chance to be in the frame
    weights: Floats
    keys: Floats

    def chances(self, count: int) -> Floats:
        """Each row's chance to be among the first `count`."""
        next_key = self.keys[count] if count < len(self.keys) else np.inf
        return np.asarray(self.framed * np.minimum(1, self.weights * next_key))

    def totals(self, found: Floats, outside: Floats, certain: Floats) -> Totals:
        """`found` are the tallies of the first rows, and `outside` the total of others answered.

        `certain` is the total of all answered rows, as they are delivered.
        """
        count, sizes = found.shape[1], self.copies / self.framed
        stands_for = self.copies / self.chances(count)
        others, unit = (stands_for - self.copies)[:count], self._mean(count, stands_for)
        seen, foreseen = others @ found, others @ self.expected[:, :count]
        scale = _ratio(seen, foreseen, _PRIOR_ERRORS * others.sum() / max(count, 1))
        scale[:, :ALL_LABELS] = scale[:, [ALL_LABELS]]  # how far the model is out, in all labels
        unasked = sizes - self.copies * (np.arange(len(sizes)) < count)
        believed, foreseen = scale * (unasked @ self.expected), scale * foreseen
        # Intervals go by the sample alone. The estimate for a rare label leans on the model.
        own = _ratio(seen, foreseen, _OWN_ERRORS * unit)
        fair, best = own * (believed - foreseen) + seen - outside, own * believed - outside

        given = np.maximum(best[GIVEN], 0).round(6)
        room = np.full(len(given), given[WHOLE_ROWS])
        room[ALL_LABELS] *= len(given) - 2
        least, most = np.zeros_like(best), np.array([given, np.maximum(room - given, 0), given])
        least[GIVEN], most[MISSED, WHOLE_ROWS] = given, 0
        fair, best = fair.clip(least, most), best.clip(least, most)

        residuals = found - (scale * own)[:, None] * self.expected[:, :count]
        spread = stands_for[:count] * others
        variance = spread @ np.square(residuals)
        together = spread @ (residuals[FALSE, :, ALL_LABELS] * residuals[MISSED, :, ALL_LABELS])
        apart = np.sqrt(variance[FALSE, ALL_LABELS] * variance[MISSED, ALL_LABELS])
        # A sample that has found few errors would think itself too exact.
        share = np.minimum(best / np.maximum(most, _TINY), 0.8)
        usual = unit * np.array([best, np.minimum(best, fair)]) * (1 - share)
        usual[:, GIVEN] = 0
        variance = np.maximum(variance, (variance + usual) / 2)
        falling = variance[0] / np.maximum(np.maximum(fair, best), _TINY) / (1 - share)
        rising = self._mean(count, stands_for - self.copies)
        slopes = np.array([falling * (1 - 2 * share), rising * np.maximum(1 - 2 * share, 0)])
        slopes[:, GIVEN] = 0
        if (self.framed < 1).any():
            variance += scale**2 * ((sizes * (sizes - self.copies)) @ np.square(self.expected))
            least[GIVEN, :WHOLE_ROWS], most[GIVEN] = 0, room
        correlation = max(0.0, float(together / apart)) if apart else 0.0
        return Totals(certain + np.array([best, fair, least, most]), variance, slopes, correlation)

    def _mean(self, count: int, stands_for: Floats) -> Floats:
        """For each tally, what the row of an error that is still unfound would stand for."""
        sizes, expected = (self.copies / self.framed)[count:], self.expected[:, count:]
        weighted = sizes * stands_for[count:]
        foreseen = (weighted @ expected) / np.maximum(sizes @ expected, _TINY)
        anywhere = np.full_like(foreseen, weighted.sum() / max(sizes.sum(), _TINY))
        anywhere[FALSE] = foreseen[GIVEN]
        return np.asarray((1 - UNFORESEEN) * foreseen + UNFORESEEN * anywhere)


def _ratio(seen: Floats, foreseen: Floats, prior: Floats | float) -> Floats:
    return np.asarray((seen + prior + _TINY) / (foreseen + prior + _TINY))
