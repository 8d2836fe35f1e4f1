"""Conditional Bernoulli mixtures (Li, Wang, Pavlu and Aslam): a softmax gate, logistic experts.

They are fitted by expectation maximisation, in which a row's `shares` say how far each component
is responsible for it.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import astuple, dataclass, fields, replace
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from askwise.models.base import Prediction, State
from askwise.models.features import Features, Floats, Ints, Matrix
from askwise.models.features.features import as_dense
from askwise.models.features.scaling import Scaler
from askwise.models.lessons import Lessons, read
from askwise.models.mixture import (
    Mixture,
    MixtureModel,
    log_sum,
    mixtures,
    mode,
    parts,
    sampled_mode,
)
from askwise.models.parameters import number, whole_number
from askwise.models.refitting import stretch

__all__ = ["CBM"]


# About that of scene's centred rows, so that a prior variance means what it does in the paper.
_ROW_LENGTH = 3.0
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Span:
    """Weights under a Gaussian prior are sums of labelled rows, so those rows can be the axes.

    With more rows than `dimensions`, an axis is a sum of several rows with random signs.
    """

    scaler: Scaler
    axes: Matrix  # scaled columns x axes

    @staticmethod
    def of(features: Features, dimensions: int) -> "Span":
        scaler = Scaler.fit(features)
        scaled, rows = _scaled(scaler, features), np.arange(len(features))
        count = min(len(rows), dimensions, 2 * scaled.shape[1] + 8)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(rows))
        sums = sp.csr_array((signs, (rows % max(count, 1), rows)), shape=(count, len(rows)))
        axes = (sums @ scaled).T
        return Span(scaler, axes.tocsr() if sp.issparse(axes) else axes)

    @property
    def size(self) -> int:
        return int(self.axes.shape[1])

    def products(self, features: Features) -> Floats:
        """Rows x axes."""
        scaled = _scaled(self.scaler, features)
        return np.vstack([as_dense(scaled[p] @ self.axes) for p in parts(len(features), self.size)])

    def rotation(self, products: Floats) -> Floats:
        """Takes products to orthonormal coordinates, in which these rows' columns are orthogonal.

        The prior is the same there, and scaling each column is enough to condition the problem.
        """
        squares, vectors = np.linalg.eigh(as_dense(self.axes.T @ self.axes))
        kept = squares > _NEGLIGIBLE * squares.max(initial=1)
        rotation: Floats = vectors[:, kept] / np.sqrt(squares[kept])
        if len(products) > self.size:
            rows = products @ rotation
            rotation = rotation @ np.linalg.eigh(rows.T @ rows)[1]
        return rotation


def _scaled(scaler: Scaler, features: Features) -> Matrix:
    return scaler.transform(features).matrix().astype(np.float64) * _ROW_LENGTH


# From logits, targets and the targets' importance to the loss and its gradient by the logits.
Loss: TypeAlias = Callable[[Floats, Floats, Floats], tuple[float, Floats]]

_STEPS = 6
_USUAL_CURVATURE = 0.03


def softplus(logits: Floats) -> Floats:
    return np.asarray(np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))))


def softmax_loss(logits: Floats, targets: Floats, importance: Floats) -> tuple[float, Floats]:
    logs = logits - log_sum(logits)[:, None]
    return -float(np.sum(importance * targets * logs)), importance * (np.exp(logs) - targets)


def logistic_loss(logits: Floats, targets: Floats, importance: Floats) -> tuple[float, Floats]:
    loss = np.sum(importance * (softplus(logits) - targets * logits))
    return float(loss), importance * (expit(logits) - targets)


@dataclass(frozen=True)
class Objective:
    """Coefficients are the biases stacked on the slopes. Only slopes have the Gaussian prior."""

    loss: Loss
    rows: Floats
    targets: Floats
    importance: Floats  # rows x outputs, or rows x 1
    variance: float

    def cost(self, coefficients: Floats) -> tuple[float, Floats]:
        """The penalised loss and its gradient."""
        biases, slopes = coefficients[0], coefficients[1:]
        loss, errors = self.loss(self.rows @ slopes + biases, self.targets, self.importance)
        gradient = np.vstack([errors.sum(axis=0), self.rows.T @ errors + slopes / self.variance])
        return loss + float(np.sum(slopes**2)) / (2 * self.variance), gradient

    def improve(self, start: Floats) -> Floats:
        """A few steps of L-BFGS, with each column in units of its likely curvature."""
        importance = _USUAL_CURVATURE * self.importance
        of_slopes = (self.rows**2).T @ importance + 1 / self.variance
        units = np.vstack([importance.sum(axis=0), of_slopes]) ** -0.5

        def in_units(move: Floats) -> tuple[float, Floats]:
            cost, gradient = self.cost(start + units * move.reshape(start.shape))
            return cost, (units * gradient).ravel()

        options = {"maxiter": _STEPS, "maxcor": _STEPS, "gtol": 1e-9}
        found = minimize(
            in_units, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(start + units * found.x.reshape(start.shape))


@dataclass(frozen=True)
class Weights:
    """An expert is one label in one component. Those not listed in `sloped` are constants."""

    gate_biases: Floats  # components
    gate_slopes: Floats  # columns x components
    biases: Floats  # components x labels
    sloped: Ints  # rising positions in the flattened `biases`
    slopes: Floats  # columns x sloped

    @staticmethod
    def zeros(columns: int, components: int, labels: int) -> "Weights":
        return Weights(
            gate_biases=np.zeros(components),
            gate_slopes=np.zeros((columns, components)),
            biases=np.zeros((components, labels)),
            sloped=np.zeros(0, dtype=int),
            slopes=np.zeros((columns, 0)),
        )

    def gate_logits(self, rows: Floats) -> Floats:
        return rows @ self.gate_slopes + self.gate_biases

    def sloped_logits(self, rows: Floats) -> Floats:
        return rows @ self.slopes + self.biases.ravel()[self.sloped]

    def mixture(self, rows: Floats) -> Mixture:
        means = np.tile(expit(self.biases).ravel(), (len(rows), 1))
        means[:, self.sloped] = expit(self.sloped_logits(rows))
        weights = softmax(self.gate_logits(rows), axis=1)
        return Mixture(weights, means.reshape(len(rows), *self.biases.shape))

    def mapped(self, matrix: Floats) -> "Weights":
        """The weights for other columns; `matrix` is new columns x old columns."""
        return replace(self, gate_slopes=matrix @ self.gate_slopes, slopes=matrix @ self.slopes)

    def with_sloped(self, sloped: Ints) -> "Weights":
        """Experts that had slopes keep them, and the others start flat."""
        slopes = np.zeros((len(self.slopes), len(sloped)))
        _, new, old = np.intersect1d(sloped, self.sloped, return_indices=True)
        slopes[:, new] = self.slopes[:, old]
        return replace(self, sloped=sloped, slopes=slopes)


# The biases' prior is one made-up row at the origin, of this importance. It has each label at its
# base rate and belongs to all components alike, so no probability reaches 0 or 1.
_GATE_PRIOR, _EXPERT_PRIOR = 1.0, 0.1
_NEGLIGIBLE_SHARE = 1e-5
_ENOUGH_FOR_SLOPES = 0.05  # of both positives and negatives in the component
_MOST_SLOPED, _CELLS_AT_ONCE = 4096, 2**14
_LABEL_ONLY_ROUNDS = 20
_TWINS_COSINE = 0.95


@dataclass(frozen=True)
class Targets:
    """Both are rows x labels and hold 0 or 1. A label that was not judged is 0 in both."""

    present: Floats
    judged: Floats

    @staticmethod
    def of(targets: Floats) -> "Targets":
        return Targets((targets == 1).astype(float), np.isfinite(targets).astype(float))

    def base_rates(self) -> Floats:
        return np.asarray((self.present.sum(axis=0) + 0.5) / (self.judged.sum(axis=0) + 1))

    def best_constants(self, shares: Floats) -> Floats:
        present = shares.T @ self.present + _EXPERT_PRIOR * self.base_rates()
        return np.asarray(logit(present / (shares.T @ self.judged + _EXPERT_PRIOR)))

    def log_likelihoods(self, biases: Floats) -> Floats:
        """Rows x components, under constant experts."""
        return self.present @ biases.T - self.judged @ softplus(biases).T

    def label_only_shares(self, components: int, rng: np.random.Generator) -> Floats:
        """From a Bernoulli mixture that ignores the features."""
        shares: Floats = rng.dirichlet(np.ones(components), len(self.present))
        for _ in range(_LABEL_ONLY_ROUNDS):
            sizes = np.log(shares.sum(axis=0) + _GATE_PRIOR / components)
            shares = softmax(self.log_likelihoods(self.best_constants(shares)) + sizes, axis=1)
        return _without_twins(shares)

    def worth_slopes(self, shares: Floats) -> Ints:
        """The experts that see both answers, or those among them that see most of both."""
        rarer = np.minimum(shares.T @ self.present, shares.T @ (self.judged - self.present)).ravel()
        most = np.argsort(-rarer, kind="stable")[:_MOST_SLOPED]
        return np.sort(most[rarer[most] > _ENOUGH_FOR_SLOPES])


@dataclass(frozen=True)
class Problem:
    rows: Floats
    answers: Targets
    variance: float

    def solve(self, weights: Weights, shares: Floats, rounds: int) -> Weights:
        weights, reached = weights.with_sloped(self.answers.worth_slopes(shares)), -np.inf
        for _ in range(rounds):
            candidate = self.maximise(weights, shares)
            shares, objective = self.expect(candidate)
            if objective <= reached:  # all that is left to gain is in the negligible shares
                break
            weights, reached = candidate, objective
        return weights

    def expect(self, weights: Weights) -> tuple[Floats, float]:
        """The shares, and the objective: the log posterior, up to a constant."""
        joint = self._log_joint(weights)
        evidence = log_sum(joint)
        return np.exp(joint - evidence[:, None]), float(evidence.sum()) + self._log_prior(weights)

    def maximise(self, weights: Weights, shares: Floats) -> Weights:
        gate = self._gate(shares).improve(np.vstack([weights.gate_biases, weights.gate_slopes]))
        biases, slopes = self.answers.best_constants(shares), weights.slopes.copy()
        owners, labels = np.divmod(weights.sloped, biases.shape[1])
        # A large problem is solved component by component, each on its own rows only.
        groups = owners * (len(self.rows) * len(owners) > _CELLS_AT_ONCE)
        for group in np.unique(groups):
            own = groups == group
            places = owners[own], labels[own]
            start = np.vstack([weights.biases[places], slopes[:, own]])
            experts = self._experts(shares[:, owners[own]], labels[own]).improve(start)
            biases[places], slopes[:, own] = experts[0], experts[1:]
        return replace(
            weights, gate_biases=gate[0], gate_slopes=gate[1:], biases=biases, slopes=slopes
        )

    def _gate(self, shares: Floats) -> Objective:
        targets = _and_row(shares, 1 / shares.shape[1])
        importance = _and_row(np.ones((len(shares), 1)), _GATE_PRIOR)
        return Objective(softmax_loss, _and_row(self.rows, 0), targets, importance, self.variance)

    def _experts(self, shares: Floats, labels: Ints) -> Objective:
        kept = np.flatnonzero(shares.max(axis=1) > _NEGLIGIBLE_SHARE)
        answers = Targets(self.answers.present[:, labels], self.answers.judged[:, labels])
        targets = _and_row(answers.present[kept], answers.base_rates())
        importance = _and_row(shares[kept] * answers.judged[kept], _EXPERT_PRIOR)
        rows = _and_row(self.rows[kept], 0)
        return Objective(logistic_loss, rows, targets, importance, self.variance)

    def _log_joint(self, weights: Weights) -> Floats:
        """Rows x components: as if all experts were constants, then mended for the sloped ones."""
        gate = weights.gate_logits(self.rows)
        joint = gate - log_sum(gate)[:, None] + self.answers.log_likelihoods(weights.biases)
        owners, labels = np.divmod(weights.sloped, weights.biases.shape[1])
        flat, membership = weights.biases[owners, labels], np.eye(len(weights.biases))[owners]
        for part in parts(len(self.rows), len(labels)):
            logits = weights.sloped_logits(self.rows[part])
            change = self.answers.present[part, labels] * (logits - flat)
            change -= self.answers.judged[part, labels] * (softplus(logits) - softplus(flat))
            joint[part] += change @ membership
        return joint

    def _log_prior(self, weights: Weights) -> float:
        gate = weights.gate_biases.mean() - log_sum(weights.gate_biases)
        experts = np.sum(self.answers.base_rates() * weights.biases - softplus(weights.biases))
        squares = np.sum(weights.gate_slopes**2) + np.sum(weights.slopes**2)
        return float(_GATE_PRIOR * gate + _EXPERT_PRIOR * experts - squares / (2 * self.variance))


def _without_twins(shares: Floats) -> Floats:
    """Of components that share the same rows, the first takes all.

    A gate that is torn between twins would look unsure in the very middle of their cluster.
    """
    directions = shares / np.maximum(np.linalg.norm(shares, axis=0), 1e-100)
    first = (directions.T @ directions > _TWINS_COSINE).argmax(axis=1)
    return np.asarray(shares @ np.eye(len(first))[first])


def _and_row(matrix: Floats, row: Floats | float) -> Floats:
    return np.vstack([matrix, np.broadcast_to(row, matrix.shape[1])])


_COLD_ROUNDS, _WARM_ROUNDS = 8, 4
_RIDGE = 0.1  # keeps carried weights small along directions that the rows hardly use


@dataclass(frozen=True)
class CbmSettings:
    components: int
    variance: float
    dimensions: int


@dataclass(frozen=True)
class CbmFit:
    position: int
    span: Span
    weights: Weights  # for products with the span's axes

    @staticmethod
    def of(lessons: Lessons, settings: CbmSettings, start: "CbmFit | None" = None) -> "CbmFit":
        features, targets = read(lessons, lessons.current())
        span = Span.of(features, settings.dimensions)
        if not len(features):
            return CbmFit(
                len(lessons), span, Weights.zeros(0, settings.components, lessons.label_count)
            )
        answers, products = Targets.of(targets), span.products(features)
        rotation = span.rotation(products)
        problem = Problem(products @ rotation, answers, settings.variance)
        if start is None or not start.span.size:
            weights = _from_labels(problem, settings.components, lessons.seed)
        else:
            weights = start._continued(problem, features)
        return CbmFit(len(lessons), span, weights.mapped(rotation))

    def mixture(self, features: Features) -> Mixture:
        return self.weights.mixture(self.span.products(features))

    def dump(self, prefix: str) -> State:
        return {prefix + each.name: getattr(self.weights, each.name) for each in fields(Weights)}

    @staticmethod
    def load(state: State, prefix: str, lessons: Lessons, settings: CbmSettings) -> "CbmFit":
        """The span is cheap to work out again from the log, so it is not saved."""
        features, _ = read(lessons, lessons.current())
        span, sloped = Span.of(features, settings.dimensions), state[prefix + "sloped"]
        blank = Weights.zeros(span.size, settings.components, lessons.label_count)
        blank = blank.with_sloped(np.intersect1d(np.arange(blank.biases.size), sloped))
        arrays = {}
        for name, expected in vars(blank).items():
            arrays[name] = array = np.array(state[prefix + name], dtype=expected.dtype)
            if array.shape != expected.shape or not np.isfinite(array).all():
                raise ValueError(
                    f"the saved cbm's {name} is not finite with shape {expected.shape}"
                )
        return CbmFit(len(lessons), span, Weights(**{**arrays, "sloped": blank.sloped.astype(int)}))

    def _continued(self, problem: Problem, features: Features) -> Weights:
        """Scales and axes have moved, so EM starts from the weights that give the same logits."""
        products, rows = self.span.products(features), problem.rows
        shares, _ = Problem(products, problem.answers, problem.variance).expect(self.weights)
        carry = rows.T @ products / (np.sum(rows**2, axis=0)[:, None] + _RIDGE)
        return problem.solve(self.weights.mapped(carry), shares, _WARM_ROUNDS)


def _from_labels(problem: Problem, components: int, seed: int) -> Weights:
    shares = problem.answers.label_only_shares(components, np.random.default_rng([seed, *b"cbm"]))
    weights = Weights.zeros(problem.rows.shape[1], components, problem.answers.present.shape[1])
    weights.biases[:] = problem.answers.best_constants(shares)
    return problem.solve(weights, shares, _COLD_ROUNDS)


_LAYOUT = 1  # raise it whenever the same log would give another fit
_COLD_GROWTH, _WARM_GROWTH = 1.25, 1.003


@dataclass(frozen=True)
class _Learned:
    labels: int
    seed: int
    cold: CbmFit
    latest: CbmFit


class CBM(MixtureModel):
    """A conditional Bernoulli mixture, which predicts each row's likeliest set of labels.

    A warm start always sets out from the last cold fit, never from another warm one. So the model
    is a function of the log, and a log of any length takes two fits.

    Args:
        components: The size of the mixture. With 1, the labels are independent.
        variance: Of the Gaussian prior on the weights. A smaller one regularises more.
        dimensions: The most directions in feature space that the weights may use.
        samples: If above 0, predict the commonest set among this many draws, instead of finding
            the likeliest by dynamic programming.

    >>> from askwise.models import Features, Lessons
    >>> lessons = Lessons.of(Features.of([[0], [1], [8], [9]]), [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> model = CBM(components=2).learn(lessons)
    >>> model.predict(Features.of([[9]])).decisions.tolist()
    [[False, True]]
    """

    def __init__(
        self, components: int = 30, variance: float = 10, dimensions: int = 1024, samples: int = 0
    ) -> None:
        self.components = whole_number("components", components, 1, 100)
        self.samples = whole_number("samples", samples, 0, 10_000)
        self._settings = CbmSettings(
            self.components,
            number("variance", variance, 0.001, 10_000),
            whole_number("dimensions", dimensions, 8, 8192),
        )
        self._state: _Learned | None = None

    def learn(self, lessons: Lessons) -> Self:
        early, late = _milestones(lessons)
        known = self._state
        if known and (known.labels, known.seed) != (lessons.label_count, lessons.seed):
            known = None
        if known and known.latest.position == len(late):
            return self
        reusable = known and known.cold.position == len(early)
        cold = known.cold if known and reusable else CbmFit.of(early, self._settings)
        latest = cold if len(late) == len(early) else CbmFit.of(late, self._settings, cold)
        return self._successor(lessons, cold, latest)

    def mixture(self, features: Features) -> Mixture:
        return self._learned().latest.mixture(features)

    def predict(self, features: Features) -> Prediction:
        learned, probabilities, decisions = self._learned(), [], []
        for part in mixtures(self, features, learned.labels):
            probabilities.append(part.marginals())
            decisions.append(
                sampled_mode(part, self.samples, learned.seed) if self.samples else mode(part)[0]
            )
        return Prediction(np.vstack(probabilities), np.vstack(decisions))

    def state(self) -> State | None:
        if (learned := self._state) is None:
            return None
        identity = self._identity(learned.latest.position, learned.labels, learned.seed)
        fits = {**learned.cold.dump("cold_"), **learned.latest.dump("latest_")}
        return {"identity": np.array(identity), **fits}

    def restore(self, state: State, lessons: Lessons) -> Self:
        early, late = _milestones(lessons)
        expected = self._identity(len(late), lessons.label_count, lessons.seed)
        if not np.array_equal(state["identity"], expected):
            raise ValueError("the saved cbm is of another version, log or setting")
        cold = CbmFit.load(state, "cold_", early, self._settings)
        return self._successor(lessons, cold, CbmFit.load(state, "latest_", late, self._settings))

    def _identity(self, position: int, labels: int, seed: int) -> list[float]:
        return [_LAYOUT, position, labels, seed % 2**53, *astuple(self._settings)]

    def _successor(self, lessons: Lessons, cold: CbmFit, latest: CbmFit) -> Self:
        successor = copy(self)
        successor._state = _Learned(lessons.label_count, lessons.seed, cold, latest)
        return successor

    def _learned(self) -> _Learned:
        if self._state is None:
            raise ValueError("the model does not know its labels yet: use what learn() returns")
        return self._state


def _milestones(lessons: Lessons) -> tuple[Lessons, Lessons]:
    """The log at its last cold fit, and at its last fit of either kind."""
    cold, warm = (stretch(len(lessons), growth).start for growth in (_COLD_GROWTH, _WARM_GROWTH))
    return lessons.first(cold), lessons.first(max(cold, warm))
