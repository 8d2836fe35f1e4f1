"""Decisions that obey the rules between labels.

A row that obeys them is left as it is. In the others, each label has a margin: how far its
probability is above its threshold. The decided labels are taken best first, each with its parents
if its margin outweighs theirs below their thresholds, and unless an earlier one rules it out. An
empty group of exactly one then gets its best member. Where groups overlap, that can come to a dead
end, and only such rows are searched one by one.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from askwise.models.features import Bools, Floats, Ints
from askwise.service.core.state.rules import OutOfSteps, RuleGraph, Rules, as_places, read_rules

_LEAST_MARGIN = 1e-6
_FIRM = 1e7  # a label with a target gives way only to another
_NEVER = 1e11  # the cost of a label whose threshold no probability can pass
_STEPS_A_ROW = 20_000


@lru_cache(maxsize=4)
def keeper_of(
    texts: tuple[str, ...], labels: tuple[str, ...], single_label: bool = False
) -> "RuleKeeper | None":
    """None if there is no rule."""
    columns = {name: column for column, name in enumerate(labels)}
    rules = Rules(read_rules(texts), columns, single_label)
    return RuleKeeper(RuleGraph(rules), labels) if rules else None


class RuleKeeper:
    def __init__(self, graph: RuleGraph, labels: Sequence[str]) -> None:
        self._graph, self._labels, self._columns = graph, labels, np.array(graph.numbers)
        self._children, self._parents = np.array(graph.pairs, dtype=int).reshape(-1, 2).T
        self._groups = csr_array(self._table(graph.groups), dtype=np.int32)
        self._needed = csr_array(self._table(graph.needed), dtype=np.int32)
        self._brings = self._table([as_places(bits) for bits in graph.brings])
        self._excludes = self._table([as_places(bits) for bits in graph.excludes])
        self._over_parents = csr_array(self._brings, dtype=float)  # sums a label's with theirs

    def obey(
        self, probabilities: Floats, decisions: Bools, thresholds: Floats, firm: Bools | None = None
    ) -> Bools:
        """`firm` marks the labels with a target. It and `thresholds` may differ by row.

        A row with no probability at all stays blank.
        """
        columns = self._columns
        rows = np.flatnonzero(self._breaks(decisions[:, columns]))
        if not len(rows):
            return decisions
        obeying, known = decisions.copy(), np.isfinite(probabilities[rows]).any(axis=1)
        obeying[rows[~known]] = False
        cells = np.ix_(rows[known], columns)
        weights = 1.0 if firm is None else np.where(firm, _FIRM, 1.0)
        tables = np.broadcast_arrays(probabilities, decisions, thresholds, weights)
        margins = _margins(*(table[cells] for table in tables))
        obeying[cells] = self._best(margins)
        return obeying

    def fit(self, probabilities: Floats, decisions: Bools, given: Floats) -> Bools:
        """Makes the other labels fit the `given` ones, which are 1 or 0. The others are NaN."""
        firm = ~np.isnan(given)
        decisions = np.where(firm, given == 1, decisions)
        thresholds = np.where(firm, np.where(decisions, 0.0, np.inf), 0.5)
        return self.obey(np.where(firm, given, probabilities), decisions, thresholds, firm)

    def around(
        self, predicted: Sequence[str], shown: Mapping[str, float], judged: Mapping[str, bool]
    ) -> list[str]:
        """`fit` for one row, by the labels' names."""
        names = self._labels
        decisions = np.array([[name in predicted for name in names]])
        probabilities = np.array([[shown.get(name, 0.0) for name in names]], dtype=float)
        given = np.array([[judged.get(name, np.nan) for name in names]], dtype=float)
        return list(compress(names, self.fit(probabilities, decisions, given)[0]))

    def _breaks(self, decided: Bools) -> Bools:
        orphans = (decided[:, self._children] & ~decided[:, self._parents]).any(axis=1)
        crowded = (self._groups @ decided.T > 1).any(axis=0)
        return np.asarray(orphans | crowded | (self._needed @ decided.T == 0).any(axis=0))

    def _best(self, margins: Floats) -> Bools:
        worth = (self._over_parents @ margins.T).T
        alone = np.maximum(margins, 0) + (self._over_parents @ np.minimum(margins, 0).T).T
        wanted = np.where((margins > 0) & (alone > 0), worth, -np.inf)
        taken, barred = np.zeros((2, *margins.shape), dtype=bool)
        self._take_wanted(wanted, taken, barred)
        for group in self._graph.needed:
            self._fill(np.array(group), alone, taken, barred)
        if len(stuck := np.flatnonzero(self._breaks(taken))):
            taken[stuck] = self._searched(alone[stuck], wanted[stuck])
        return np.asarray(taken)

    def _take_wanted(self, wanted: Floats, taken: Bools, barred: Bools) -> None:
        order, counts = np.argsort(-wanted, axis=1, kind="stable"), np.isfinite(wanted).sum(axis=1)
        for rank in range(counts.max(initial=0)):
            rows = np.flatnonzero(counts > rank)
            self._take(rows, order[rows, rank], taken, barred)

    def _fill(self, group: Ints, worth: Floats, taken: Bools, barred: Bools) -> None:
        rows = np.flatnonzero(~taken[:, group].any(axis=1))
        brings = self._over_parents[group]
        above = np.unique(brings.indices)
        is_free = (brings[:, above] @ barred[np.ix_(rows, above)].T).T == 0
        best = np.where(is_free, worth[np.ix_(rows, group)], -np.inf).argmax(axis=1)
        self._take(rows, group[best], taken, barred)

    def _take(self, rows: Ints, labels: Ints, taken: Bools, barred: Bools) -> None:
        """In each of the rows one label and its parents, unless they are ruled out."""
        brings, excludes = self._brings[labels], self._excludes[labels]
        fit = ~(brings & (barred[rows] | excludes)).any(axis=1)
        taken[rows[fit]] |= brings[fit]
        barred[rows[fit]] |= excludes[fit]

    def _searched(self, worth: Floats, wanted: Floats) -> Bools:
        taken = self._table([as_places(self._solution(row)) for row in worth.tolist()])
        barred = np.array([self._excludes[row].any(axis=0) for row in taken])
        self._take_wanted(wanted, taken, barred)
        return taken

    def _solution(self, worth: list[float]) -> int:
        with suppress(OutOfSteps):
            return self._graph.solve(worth, _STEPS_A_ROW)[0] or 0
        return self._graph.any_solution or 0  # found once already, before the rules were recorded

    def _table(self, rows: Sequence[Sequence[int]]) -> Bools:
        table = np.zeros((len(rows), len(self._columns)), dtype=bool)
        for row, places in enumerate(rows):
            table[row, list(places)] = True
        return table


def _margins(
    probabilities: Floats, decisions: Bools, thresholds: Floats, weights: Floats
) -> Floats:
    """Above zero exactly where a label is decided, since a model may not go by thresholds."""
    known = np.clip(np.nan_to_num(probabilities.astype(float)), 0, 1)
    margins = known - np.clip(thresholds, 0, 1)
    above, below = np.maximum(margins, _LEAST_MARGIN), np.minimum(margins, -_LEAST_MARGIN)
    weighed = np.where(decisions, above, below) * weights
    return np.asarray(np.where((thresholds >= 1) & ~decisions, known - _NEVER, weighed))
