"""Models whose labels depend on each other through a mixture, and their likeliest label sets.

Those come from Algorithm 2 of Chen, Sun and Zhao, for all rows at once.
A component's likeliest set is its rounded means, and every other is that set with some labels
flipped. With the flips sorted by cost, a set whose last flip is j has two successors, neither
likelier than itself: one adds flip j + 1, the other has j + 1 in place of j. That reaches every set
once, and a set's probability under all components follows from that of the set it extends.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from askwise.models.base import Model
from askwise.models.features import Bools, Features, Floats, Ints

__all__ = ["Mixture", "MixtureModel"]

_CELLS_A_PART, _ROWS_A_PART = 2**21, 1024


@dataclass(frozen=True)
class Mixture:
    """For each row, a distribution over label sets. Within a component, labels are independent.

    Args:
        weights: Rows x components. Each row sums to 1.
        means: Rows x components x labels: a label's probability within a component.

    >>> one_or_other = Mixture(np.array([[0.75, 0.25]]), np.array([[[1.0, 0.0], [0.0, 1.0]]]))
    >>> one_or_other.marginals().tolist()
    [[0.75, 0.25]]
    """

    weights: Floats
    means: Floats

    def marginals(self) -> Floats:
        sums: Floats = np.einsum("nk,nkl->nl", self.weights, self.means)
        return sums.clip(0, 1)

    def covariance(self) -> Floats:
        """Rows x labels x labels: the spread between the components plus that within them."""
        offsets = self.means - self.marginals()[:, None]
        matrices: Floats = (offsets * self.weights[:, :, None]).transpose(0, 2, 1) @ offsets
        labels = np.arange(self.means.shape[2])
        within = np.einsum("nk,nkl->nl", self.weights, self.means * (1 - self.means))
        matrices[:, labels, labels] += within
        return matrices


class MixtureModel(Model):
    """A model that gives a `Mixture` for each row. A subclass sets `components` to its size.

    >>> from askwise.models import Lessons
    >>> from askwise.models.cbm import CBM
    >>> model = CBM(components=3).learn(Lessons.of(Features.of([[0], [9]]), [[1, 0], [0, 1]]))
    >>> isinstance(model, MixtureModel), model.mixture(Features.of([[4]])).means.shape
    (True, (1, 3, 2))
    """

    components: int  # known before the model has learned

    @abstractmethod
    def mixture(self, features: Features) -> Mixture:
        """A row's result does not depend on the rows beside it. It works with no lessons too."""


def component_count(model: Model) -> int:
    return model.components if isinstance(model, MixtureModel) else 1


def mixtures(model: Model, features: Features, label_count: int) -> Iterator[Mixture]:
    """The rows' mixtures, in parts of bounded size. Any other model counts as one component."""
    for part in parts(len(features), component_count(model) * label_count):
        if isinstance(model, MixtureModel):
            yield model.mixture(features.take(part))
        else:
            means = model.predict(features.take(part)).probabilities.astype(np.float64)
            yield Mixture(np.ones((len(means), 1)), means[:, None])


def parts(rows: int, cells_a_row: int) -> list[slice]:
    """Consecutive runs of rows that are small enough to work on at once; at least one."""
    size = min(max(_CELLS_A_PART // max(cells_a_row, 1), 1), _ROWS_A_PART)
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]


STEPS = 256
_SURE = 1e-12  # no mean is nearer to 0 or 1, so that logarithms stay finite
_TIE = 1e-9


def mode(mixture: Mixture, steps: int = STEPS) -> tuple[Bools, Floats]:
    """Each row's likeliest set and its log probability; exact unless the steps run out."""
    search = _Search(mixture, steps)
    rows = np.arange(len(mixture.weights))
    while len(rows) and search.step < steps:
        search.advance(rows)
        rows = rows[search.log_ceiling(rows) > search.best_log[rows] + _TIE]
    return search.best_sets(), search.best_log


def entropy(mixture: Mixture, coverage: float, steps: int = STEPS) -> Floats:
    """A lower bound in nats, from sets that hold `coverage` of the probability if steps allow.

    The probability left over counts as if it lay on sets as likely as an unseen one can be.
    Without that, the most uncertain rows would score lowest when there are many labels.
    """
    search = _Search(mixture, steps)
    rows = everyone = np.arange(len(mixture.weights))
    while len(rows) and search.step < steps:
        search.advance(rows)
        rows = rows[(search.mass[rows] < coverage) & np.isfinite(search.heads[rows]).any(axis=1)]
    left, ceiling = np.maximum(1 - search.mass, 0), search.log_ceiling(everyone)
    return np.asarray(search.entropy - left * np.where(np.isfinite(ceiling), ceiling, 0))


def sampled_mode(mixture: Mixture, samples: int, seed: int) -> Bools:
    """Each row's most frequent set among ancestral samples. All rows share one lot of draws."""
    rows, components, labels = mixture.means.shape
    rng = np.random.default_rng([seed, *b"samples"])
    for_gate, for_labels, keys = rng.random(samples), rng.random((samples, labels)), _keys(labels)
    sets = np.zeros((rows, labels), dtype=bool)
    for part in parts(rows, samples * max(labels, components)):
        edges = mixture.weights[part].cumsum(axis=1)[:, None, :-1]
        each = np.arange(len(edges))
        chosen = (edges <= for_gate[:, None]).sum(axis=2)
        drawn = for_labels < mixture.means[part][each[:, None], chosen]
        sets[part] = drawn[each, _most_frequent(drawn @ keys)]
    return sets


def _most_frequent(values: Ints) -> Ints:
    """For each row, a column that holds its most frequent value."""
    order, columns = values.argsort(axis=1), np.arange(values.shape[1])
    ranked = np.take_along_axis(values, order, axis=1)
    starts = np.where(ranked != np.roll(ranked, 1, axis=1), columns, 0)
    longest = (columns - np.maximum.accumulate(starts, axis=1)).argmax(axis=1)
    return np.asarray(order[np.arange(len(values)), longest])


def _keys(labels: int) -> Ints:
    """A set is known by the wrapping sum of its labels' keys."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, labels, dtype=np.int64)


def log_sum(logs: Floats) -> Floats:
    """Over the last axis. SciPy's logsumexp takes several times as long on small arrays."""
    top = np.maximum(logs.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        total: Floats = top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))
    return total


class _Search:
    """Each step visits, for each row, the waiting set that its component weighs highest.

    Visited sets are nodes and waiting ones are slots. The first K of both are the components' own
    likeliest sets; step t fills node and slot K + t.
    """

    def __init__(self, mixture: Mixture, steps: int) -> None:
        means = np.clip(mixture.means, _SURE, 1 - _SURE, dtype=np.float64)
        rows, self.components, labels = means.shape
        first, size = np.s_[:, : self.components], (rows, self.components + steps)
        absent = np.log1p(-means)
        self.logits, self.keys = np.log(means) - absent, _keys(labels)
        self.roots = self.logits > 0
        self.flips = np.abs(self.logits).argsort(axis=2)

        # A node: log(weight x probability) under each component, its key, and how it was made.
        self.logs = np.empty((*size, self.components))
        base = absent.sum(axis=2) + np.log(np.maximum(mixture.weights, 1e-300))
        self.logs[first] = self.roots @ self.logits.transpose(0, 2, 1) + base[:, None]
        self.key, self.parent, self.flipped = np.zeros((3, *size), dtype=np.int64)
        self.key[first] = self.roots @ self.keys

        # A slot: its component, the node that it extends, and the rank of its flip (-1 for none).
        self.owner, self.extends, self.rank = np.full((3, *size), -1)
        self.owner[first] = self.extends[first] = np.arange(self.components)
        self.worth = np.full(size, -np.inf)
        self.worth[first] = self.logs[first].diagonal(axis1=1, axis2=2)
        self.heads, self.head_slots = self.worth[first].copy(), self.owner[first].copy()

        self.step = 0
        self.mass, self.entropy = np.zeros(rows), np.zeros(rows)
        self.best_log, self.best_node = np.full(rows, -np.inf), np.zeros(rows, dtype=int)

    def advance(self, rows: Ints) -> None:
        node = self.components + self.step
        owner = self.heads[rows].argmax(axis=1)
        slot = self.head_slots[rows, owner]
        parent, rank = self.extends[rows, slot], self.rank[rows, slot]
        label = self.flips[rows, owner, rank]
        sign = np.where(rank < 0, 0, 1 - 2 * self.roots[rows, owner, label])
        self.logs[rows, node] = (
            self.logs[rows, parent] + sign[:, None] * self.logits[rows, :, label]
        )
        self.key[rows, node] = self.key[rows, parent] + sign * self.keys[label]
        self.parent[rows, node], self.flipped[rows, node] = parent, np.where(rank < 0, -1, label)
        self._count(rows, node)
        self._queue_successors(rows, node, owner, slot)
        self.step += 1

    def log_ceiling(self, rows: Ints) -> Floats:
        """No set that is still unseen is likelier than this."""
        left = np.maximum(1 - self.mass[rows], _SURE)
        return np.asarray(np.minimum(log_sum(self.heads[rows]), np.log(left)))

    def best_sets(self) -> Bools:
        node, flipped = self.best_node.copy(), np.zeros_like(self.roots[:, 0])
        while len(rows := np.flatnonzero(node >= self.components)):
            label = self.flipped[rows, node[rows]]
            flipped[rows[label >= 0], label[label >= 0]] = True
            node[rows] = self.parent[rows, node[rows]]
        return np.asarray(self.roots[np.arange(len(node)), node] ^ flipped)

    def _count(self, rows: Ints, node: int) -> None:
        """Several components may reach one set, which counts once."""
        earlier = self.key[rows, self.components : node]
        rows = rows[(earlier != self.key[rows, node, None]).all(axis=1)]
        log = log_sum(self.logs[rows, node])
        self.mass[rows] += np.exp(log)
        self.entropy[rows] -= np.exp(log) * log
        better = log > self.best_log[rows] + _TIE
        self.best_log[rows[better]], self.best_node[rows[better]] = log[better], node

    def _queue_successors(self, rows: Ints, node: int, owner: Ints, slot: Ints) -> None:
        rank, labels = self.rank[rows, slot] + 1, self.flips.shape[2]
        label = self.flips[rows, owner, np.minimum(rank, labels - 1)]
        cost = np.where(rank < labels, np.abs(self.logits[rows, owner, label]), np.inf)
        self.owner[rows, node], self.extends[rows, node] = owner, node
        self.rank[rows, node] = self.rank[rows, slot] = rank
        self.worth[rows, node] = self.logs[rows, node, owner] - cost
        swapped = self.logs[rows, self.extends[rows, slot], owner] - cost
        self.worth[rows, slot] = np.where(rank > 0, swapped, -np.inf)
        used = np.s_[: node + 1]
        own = np.where(self.owner[rows, used] == owner[:, None], self.worth[rows, used], -np.inf)
        self.heads[rows, owner], self.head_slots[rows, owner] = own.max(axis=1), own.argmax(axis=1)
