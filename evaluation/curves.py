"""Learning curves over several runs, how sure their means are, and which method is better.

Methods are compared over several data sets as Demšar (2006) advises. A table has a row for each
data set and a column for each method, and higher is better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import stdtrit

from askwise.models.features import Floats

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: Any
    low: Any
    high: Any


def estimate(samples: NDArray[np.float64]) -> Estimate:
    """The mean over the first axis, with Student's interval. For one sample the ends are NaN."""
    count, mean = len(samples), samples.mean(axis=0)
    margin = np.nan
    if count > 1:
        error = samples.std(axis=0, ddof=1) / np.sqrt(count)
        margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error
    return Estimate(mean, mean - margin, mean + margin)


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    answers: NDArray[np.int64]  # rising
    scores: NDArray[np.float64]  # runs x answers

    @staticmethod
    def of(name: str, runs: Sequence[Sequence[tuple[int, float]]]) -> "Curve":
        """A run is (answers, score) pairs. The curve spans only what every run has reached."""
        measured = [np.array(sorted(dict(run).items())).T for run in runs]
        last = min(answers[-1] for answers, _ in measured)
        first = min(last, max(answers[0] for answers, _ in measured))
        grid = np.unique(np.concatenate([answers for answers, _ in measured]))
        grid = grid[(first <= grid) & (grid <= last)].astype(np.int64)
        return Curve(name, grid, np.array([np.interp(grid, *run) for run in measured]))

    def at(self, answers: int) -> NDArray[np.float64]:
        """Each run's score with this many answers."""
        return np.array([np.interp(answers, self.answers, run) for run in self.scores])

    def final(self) -> NDArray[np.float64]:
        """Each run's last score."""
        return self.scores[:, -1]

    def area(self) -> NDArray[np.float64]:
        """The area under each run's curve, over the curve's width: its mean height."""
        width = self.answers[-1] - self.answers[0]
        return np.trapezoid(self.scores, self.answers) / width if width else self.final()


def verdict(chosen: Curve, random: Curve) -> str:
    """A comparison with random queries, in words. The curves' runs are paired by split."""
    answers = int(min(chosen.answers[-1], random.answers[-1]))
    ours, theirs = chosen.at(answers), random.at(answers)
    return (
        f"After {answers:,} answers, micro-F1 on held-out rows was {ours.mean():.3f} with chosen "
        f"queries and {theirs.mean():.3f} with random ones: {_finding('choosing', ours - theirs)}."
    )


def names_verdict(named: Curve, hidden: Curve) -> str:
    """What the labels' names brought, in words. Both curves start before the first answer."""
    ours, theirs = named.area(), hidden.area()
    return (
        f"Before any answer, the labels' names alone gave a micro-F1 of {named.at(0).mean():.3f}. "
        f"Over the whole curve, it averaged {ours.mean():.3f} with the names and "
        f"{theirs.mean():.3f} with them hidden: {_finding('using them', ours - theirs)}."
    )


def _finding(subject: str, gains: NDArray[np.float64]) -> str:
    gain = estimate(gains)
    if gain.low > 0:
        finding = f"{subject} did better"
    elif gain.high < 0:
        finding = f"{subject} did worse"
    else:
        finding = "these runs show no clear difference"
    return (
        f"{finding} ({gain.mean:+.3f}, {CONFIDENCE:.0%} interval {gain.low:+.3f} to "
        f"{gain.high:+.3f}, {len(gains)} paired runs)"
    )


class Ranking(NamedTuple):
    average_ranks: Floats  # 1 is the best; tied methods share their ranks
    p_value: float  # Friedman's, for "all methods are alike"
    critical_difference: float  # Nemenyi's: average ranks this far apart differ

    def __str__(self) -> str:
        return (
            f"Friedman p = {self.p_value:.2g}, critical difference {self.critical_difference:.2f}"
        )

    @property
    def significant(self) -> bool:
        return self.p_value < 1 - CONFIDENCE

    def groups(self) -> list[list[int]]:
        """The longest runs of methods, best first, that cannot be told apart."""
        order = np.argsort(self.average_ranks, kind="stable").tolist()
        ranks = self.average_ranks[order]
        reach = self.critical_difference if self.significant else np.inf
        ends = np.searchsorted(ranks, ranks + reach)
        return [
            order[start:end]
            for start, end in enumerate(ends)
            if end - start > 1 and (start == 0 or end > ends[start - 1])
        ]


def rank_methods(table: Floats) -> Ranking:
    sets, methods = table.shape
    if methods == 1:
        return Ranking(np.ones(1), 1.0, 0.0)
    quantile = stats.studentized_range.ppf(CONFIDENCE, methods, np.inf) / np.sqrt(2)
    difference = quantile * np.sqrt(methods * (methods + 1) / (6 * sets))
    ranks = stats.rankdata(-table, axis=1).mean(axis=0)
    return Ranking(ranks, _friedman(table), float(difference))


def share_at_least(values: Floats, baseline: Floats) -> float:
    """The share of the data sets on which a method is at least as good as the baseline."""
    return float((values >= baseline).mean())


def _friedman(table: Floats) -> float:
    decided = int((table != table[:, :1]).any(axis=1).sum())
    if not decided:
        return 1.0
    if table.shape[1] == 2:  # SciPy wants three methods; for two, the test is the sign test
        return float(stats.binomtest(int((table[:, 0] > table[:, 1]).sum()), decided).pvalue)
    return float(stats.friedmanchisquare(*table.T).pvalue)
