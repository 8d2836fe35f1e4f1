"""A kernel model's predictions, without the instances that it learned them from.

The landmarks give way to a linear term and to bumps around random points. Both are fitted by least
squares to the kernel model's scores on blends of labelled rows, which resemble unseen rows more
than the labelled ones themselves do. A column that only one instance fills is dropped, since its
weights would tell which rare words stood in one text. The calibration is taken over as it is.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from askwise.models.base import Model, Prediction
from askwise.models.features import Bools, Features, Floats, Ints
from askwise.models.features.columns import SparseColumns, row_numbers
from askwise.models.features.features import NAMED, as_dense
from askwise.models.features.label_priors import Meaning
from askwise.models.features.scaling import Scaled, Scaler
from askwise.models.kernel import KernelModel
from askwise.models.kernel.calibration import Calibration, Keywords, Signs, prior_terms
from askwise.models.kernel.fit import Fit
from askwise.models.kernel.milestones import sample
from askwise.models.kernel.passages import by_passages
from askwise.models.kernel.priors import Counts, weighted
from askwise.models.kernel.retune import with_meaning
from askwise.models.lessons import Lessons

__all__ = ["DistilledModel", "distil"]


_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Basis:
    """Gaussian bumps around random points, over the dense columns and the common sparse ones."""

    gamma: float
    common: Ints
    centres: Floats

    def at(self, rows: Scaled, squared_lengths: Floats) -> Floats:
        """Rows x centres."""
        points = np.hstack([rows.dense, rows.sparse[:, self.common].toarray()], dtype=np.float64)
        centres = self.centres.astype(np.float64)
        distances = squared_lengths[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
        return np.asarray(np.exp(-self.gamma * distances))


@dataclass(frozen=True)
class DistilledModel(Model):
    """What `distil` returns. Its field names are those of the arrays in an exported file.

    Args:
        scaler: Scales rows as the kernel model did, but lists no column of a single instance.
        basis: The bumps that stand in for the landmarks.
        bumps: Centres x labels, their weights.
        linear: Columns x labels, the weights of the scaled row itself.
        offsets: Each label's score before those.
        prior: Label priors x labels, the weights of the labels' names.
        counts: How often each label was judged, and applied.
        calibration: Turns scores into probabilities and decisions.
        keywords: The evidence of single words, if there is any.
        meaning: What the labels are called and what words mean.
        text_length: The usual one. A far longer text is scored by its passages.

    >>> from askwise.models import Features, Lessons
    >>> from askwise.models.kernel import KernelModel
    >>> from askwise.models.distilled import distil
    >>> X = np.linspace(-1, 1, 40)[:, None]
    >>> lessons = Lessons.of(Features.of(X), X > 0)
    >>> model = distil(KernelModel().learn(lessons), lessons)
    >>> model.predict(Features.of([[-0.8], [0.8]])).decisions.tolist()
    [[False], [True]]
    """

    scaler: Scaler
    basis: Basis
    bumps: Floats
    linear: Floats
    offsets: Floats
    prior: Floats
    counts: Counts
    calibration: Calibration
    keywords: Keywords | None = None
    meaning: Meaning | None = None
    text_length: float | None = None

    def learn(self, lessons: Lessons) -> Self:
        raise ValueError("a model without data cannot be taught")

    def recognises(self, features: Features) -> bool:
        """Whether these rows have anything in common with those that were learned."""
        for name, fitted in self.scaler.blocks.items():
            known = np.append(fitted.numeric.columns, fitted.sparse.columns)
            block = features.blocks.get(name)
            if block is not None and len(known) and (name != NAMED or block[:, known].nnz):
                return True
        return bool(features.texts and self.scaler.centres)

    def predict(self, features: Features) -> Prediction:
        thresholds = self.calibration.thresholds
        return by_passages(self._predict_whole, features, self.text_length, thresholds)

    def _predict_whole(self, features: Features) -> Prediction:
        starts = range(0, len(features), _ROWS_AT_ONCE)
        parts = [self._predict(features.take(slice(at, at + _ROWS_AT_ONCE))) for at in starts]
        return Prediction(
            np.vstack([part.probabilities for part in parts]),
            np.vstack([part.decisions for part in parts]),
        )

    def _predict(self, features: Features) -> Prediction:
        features, label_priors = with_meaning(self.meaning, features)
        rows, positives = self.scaler.transform(features), self.counts.positive
        scores: Floats = self.basis.at(rows, rows.squared_lengths()) @ self.bumps + self.offsets
        scores += rows.matrix() @ self.linear
        named = weighted(label_priors, self.prior) if len(label_priors) else 0.0
        scores, rates = self.counts.debiased(scores + named, self.counts.rates(), named)
        evidence = self.keywords.evidence(rows.sparse) if self.keywords else None
        signs = Signs(scores, rates, evidence, prior_terms(scores, label_priors, positives))
        probabilities = self.calibration.probabilities(signs).astype(np.float32)
        supported = (positives > 0) | (label_priors.any(axis=0) if len(label_priors) else False)
        return Prediction(probabilities, (probabilities > self.calibration.thresholds) & supported)


_FEWEST_ROWS, _FEWEST_IN_A_MEAN = 30, 5
_MOST_ROWS, _BLENDS, _BLENDED, _CENTRES = 8192, 6000, 4, 768
_ROWS_A_DIRECTION = 8  # the centres follow too few of the rows' directions to span any row
_COMMON, _MOST_COMMON = 0.1, 256
_PENALTY = 1e-4


def distil(model: KernelModel, lessons: Lessons) -> DistilledModel:
    """A model that predicts nearly as `model` does, which has learned `lessons`.

    Raises ValueError if there are so few instances that their averages would give them away.

    >>> from askwise.models import Features, Lessons
    >>> from askwise.models.kernel import KernelModel
    >>> X = np.linspace(-1, 1, 40)[:, None]
    >>> lessons = Lessons.of(Features.of(X), X > 0)
    >>> distil(KernelModel().learn(lessons), lessons).predict(Features.of([[1]])).decisions.tolist()
    [[True]]
    """
    if (count := len(lessons.current())) < _FEWEST_ROWS:
        raise ValueError(f"it needs {_FEWEST_ROWS} labelled instances, and there are {count}")
    fit, rng = model.learned(), np.random.default_rng(lessons.seed)
    _check_means(fit, lessons, model.landmarks)
    rows = fit.retune.rows(lessons, sample(lessons, _MOST_ROWS)).batch.rows
    filled = np.bincount(rows.sparse.indices, minlength=rows.sparse.shape[1])
    shared = filled > 1
    basis = _random_basis(rows, filled, fit.retune.tuning.gamma, rng)
    bumps, linear, offsets = _imitate(fit, basis, _blends(rows, rng), shared)
    if fit.ridge is not None:
        linear[rows.dense.shape[1] :] += fit.ridge * shared[:, None]
    kept = shared | (np.arange(len(shared)) < fit.retune.scaler.spare)
    keywords = fit.keywords and Keywords((as_dense(fit.keywords.strengths) * shared[:, None])[kept])
    return DistilledModel(
        _listing_only(fit.retune.scaler, kept),
        replace(basis, common=np.cumsum(kept)[basis.common] - 1),
        bumps,
        linear[np.append(np.ones(rows.dense.shape[1], bool), kept)].astype(np.float32),
        offsets,
        fit.prior,
        fit.counts,
        fit.calibration,
        keywords,
        fit.retune.meaning,
        fit.retune.text_length,
    )


def _check_means(fit: Fit, lessons: Lessons, landmarks: int) -> None:
    """The scaler holds the means of the rows that had a block when it was fitted."""
    scaler, meaning = fit.retune.scaler, fit.retune.meaning
    features: Features = lessons.features(sample(lessons.first(fit.retune.start), landmarks))
    features = meaning.with_vectors(features) if meaning else features
    averaged = [name for name, block in scaler.blocks.items() if len(block.numeric.columns)]
    for name in features.blocks.keys() & {*averaged, *scaler.centres}:
        block = features.blocks[name]
        has = np.diff(block.indptr) if sp.issparse(block) else ~np.isnan(block).all(axis=1)
        if (count := np.count_nonzero(has)) < _FEWEST_IN_A_MEAN:
            kind = "a text" if name in scaler.centres else f"{name} features"
            raise ValueError(f"it would hold the mean of the only {count} instances with {kind}")


def _random_basis(rows: Scaled, filled: Ints, gamma: float, rng: np.random.Generator) -> Basis:
    """Centres from a normal distribution with the rows' mean, spread and main directions."""
    commonest = np.argsort(-filled, kind="stable")[:_MOST_COMMON]
    common = np.sort(commonest[filled[commonest] > _COMMON * len(rows)])
    points = np.hstack([rows.dense, rows.sparse[:, common].toarray()], dtype=np.float64)
    mean = points.mean(axis=0)
    _, sizes, directions = np.linalg.svd(points - mean, full_matrices=False)
    spread = sizes[:, None] * directions / np.sqrt(len(rows))
    main, rest = np.split(spread, [len(rows) // _ROWS_A_DIRECTION])
    centres = mean + rng.normal(size=(_CENTRES, len(main))) @ main
    centres += rng.normal(size=centres.shape) * np.linalg.norm(rest, axis=0)
    return Basis(gamma, common, centres.astype(np.float32))


def _blends(rows: Scaled, rng: np.random.Generator) -> Scaled:
    """Dense columns keep their covariance. A sparse cell is kept as often as its row's share."""
    shares = rng.dirichlet(np.full(_BLENDED, 0.5), _BLENDS)
    mean = rows.dense.mean(axis=0)
    dense = np.tile(mean, (_BLENDS, 1))
    sparse = sp.csr_array((_BLENDS, rows.sparse.shape[1]), dtype=np.float32)
    for share in shares.T:
        part = rows.take(rng.integers(len(rows), size=_BLENDS))
        dense += np.sqrt(share)[:, None] * (part.dense - mean)
        cells = part.sparse
        cells.data *= rng.random(cells.nnz) < share[row_numbers(cells)]
        sparse = sparse + cells - cells.multiply(sparse != 0)
    return Scaled(dense, sparse)


def _imitate(
    fit: Fit, basis: Basis, blends: Scaled, shared: Bools
) -> tuple[Floats, Floats, Floats]:
    """The weights of the bumps, those of the columns, and the offsets."""
    marks, lengths = fit.regression.landmarks.rows, blends.squared_lengths()
    spans = Scaled(marks.dense, sp.csr_array(marks.sparse.multiply(shared))).matrix()
    products = as_dense(blends.matrix() @ spans.T).astype(np.float64)
    distances = lengths[:, None] - 2 * products + marks.squared_lengths()
    scores = (1 + np.exp(-basis.gamma * distances)) @ fit.landmark_weights() + fit.counts.rates()
    terms = np.hstack([basis.at(blends, lengths), products])
    means, scales = terms.mean(axis=0), terms.std(axis=0) + 1e-6
    terms = (terms - means) / scales
    gram = terms.T @ terms / len(terms) + _PENALTY * np.eye(len(means))
    weights = np.linalg.solve(gram, terms.T @ scores / len(terms)) / scales[:, None]
    bumps, along_marks = np.split(weights, [len(basis.centres)])
    return bumps, spans.T @ along_marks, scores.mean(axis=0) - means @ weights


def _listing_only(scaler: Scaler, kept: Bools) -> Scaler:
    blocks, at = {}, scaler.spare
    for name, block in scaler.blocks.items():
        listed = block.sparse
        keep = np.append(kept[at : at + len(listed.columns)], True)
        sparse = SparseColumns(listed.columns[keep[:-1]], listed.sizes[keep], listed.weights[keep])
        blocks[name], at = replace(block, sparse=sparse), at + len(listed.columns)
    return replace(scaler, blocks=blocks)
