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

FALSE, MISSED, GIVEN = range(3)
ALL_LABELS, WHOLE_ROWS = -2, -1
_PRIOR_ERRORS = 4.0  # what the model's expectation is worth against the errors that a sample finds
_UNFORESEEN = 0.2  # the share of errors that may lie in any row, whatever the model expects


def tallies(given: Bools, truth: Floats) -> Floats:
    """3 x rows x (labels + 2). The truth may be probabilities."""
    false, missed = np.where(given, 1 - truth, 0), np.where(given, 0, truth)
    wrong = 1 - (1 - false - missed).prod(axis=1)
    parts = zip((false, missed, given), (wrong, 0 * wrong, 0 * wrong + 1), strict=True)
    columns = [np.column_stack([part, part.sum(axis=1), whole]) for part, whole in parts]
    return np.array(columns, dtype=float)


def draw(weights: Floats, lots: Floats, count: int) -> tuple[Ints, Floats]:
    """The places of `count` rows, and the chance that each had."""
    order = np.argsort(keys := lots / weights)
    next_key = keys[order[count]] if count < len(keys) else np.inf
    return order[:count], np.minimum(1, weights[order[:count]] * next_key)


class Totals(NamedTuple):
    """Of the tallies, each 3 x (labels + 2)."""

    estimate: Floats
    variance: Floats
    unit: Floats  # how many errors one more find in the sample would stand for
    least: Floats  # what is known for certain
    most: Floats
    correlation: float  # of the false and the missed labels, as one is often taken for another

    def figures(self, z: float) -> dict[str, Floats]:
        """By measure: estimates, low ends and high ends, `z` standard errors away."""
        # A score interval: a total that is really higher would also vary more.
        centre = self.estimate + z**2 * self.unit / 2
        spread = z * np.sqrt(self.variance + (z * self.unit / 2) ** 2)
        ends = np.clip([centre - spread, centre + spread], self.least, self.most)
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

    def totals(self, found: Floats, mended: Floats, certain: Floats) -> Totals:
        """`found` are the tallies of the first rows, and `mended` the total of all answered since.

        `certain` is the total of the answered rows as they are delivered.
        """
        count, expected, sizes = found.shape[1], self.expected, self.copies / self.framed
        stands_for = self.copies / self.chances(len(found[0]))
        others = stands_for - self.copies
        scale = self._scale(found, others[:count])
        residuals = found - scale[:, None] * expected[:, :count]
        believed = scale * _sum(sizes, expected)
        rest = believed + _sum(stands_for[:count], residuals) - mended
        rest[GIVEN] = given = np.maximum(rest[GIVEN], 0).round(2)

        room = np.full(len(given), given[WHOLE_ROWS])
        room[ALL_LABELS] *= len(given) - 2
        is_framed = (self.framed < 1).any()
        most = np.array([given, np.maximum(room - given, 0), room if is_framed else given])
        most[MISSED, WHOLE_ROWS] = 0
        unasked = scale * _sum(sizes[count:], expected[:, count:])
        rest[:GIVEN] = np.minimum(np.maximum(rest, unasked / 10), most)[:GIVEN]

        spread = stands_for[:count] * others[:count]
        variance = _sum(spread, np.square(residuals))
        together = spread @ (residuals[FALSE, :, ALL_LABELS] * residuals[MISSED, :, ALL_LABELS])
        apart = np.sqrt(variance[FALSE, ALL_LABELS] * variance[MISSED, ALL_LABELS])
        unit = self._unit(count, stands_for)
        unit[GIVEN] = sizes.min() - 1 if is_framed else 0
        evenness = 1 - rest / np.maximum(most, 1e-9)
        variance = np.maximum(variance, (variance + unit * rest * evenness) / 2)
        if is_framed:
            variance += scale**2 * _sum(sizes * (sizes - self.copies), np.square(expected))
            variance[GIVEN, WHOLE_ROWS] = unit[GIVEN, WHOLE_ROWS] = 0
        least = certain + (0 if is_framed else given * (np.arange(3) == GIVEN)[:, None])
        correlation = max(0.0, float(together / apart)) if apart else 0.0
        return Totals(certain + rest, variance, unit, least, certain + most, correlation)

    def _scale(self, found: Floats, others: Floats) -> Floats:
        """By how much the model is out in the errors that it expects, over all labels."""
        prior = _PRIOR_ERRORS * others.sum() / max(len(others), 1) + 1e-9
        seen, expected = _sum(others, found), _sum(others, self.expected[:, : len(others)])
        scale = (seen + prior) / (expected + prior)
        scale[:, :ALL_LABELS] = scale[:, [ALL_LABELS]]
        return np.asarray(scale)

    def _unit(self, count: int, stands_for: Floats) -> Floats:
        """The mean of what the unasked rows would stand for, by their chances of an error."""
        expected, sizes = self.expected[:, count:], (self.copies / self.framed)[count:]
        weighted = sizes * stands_for[count:]
        foreseen = _sum(weighted, expected) / np.maximum(_sum(sizes, expected), 1e-30)
        anywhere = np.full_like(foreseen, weighted.sum() / max(sizes.sum(), 1e-30))
        anywhere[FALSE] = (weighted @ expected[GIVEN]) / np.maximum(sizes @ expected[GIVEN], 1e-30)
        return np.asarray((1 - _UNFORESEEN) * foreseen + _UNFORESEEN * anywhere)


def _sum(weights: Floats, tallied: Floats) -> Floats:
    return np.asarray(weights @ tallied)
