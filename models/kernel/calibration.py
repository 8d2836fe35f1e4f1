"""From regression scores and single keywords to probabilities, and from those to decisions.

One kernel for all labels treats every word alike, so a word that settles a label drowns among a
row's other words. Counting finds such a word from two or three answers.

Theory puts the best threshold for an F1 at half of that F1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import betaln, expit, logit

from askwise.models.features import Floats, Matrix
from askwise.models.features.features import as_dense, unchecked_csr
from askwise.models.linalg import column_blocks

_CUTS = 499  # odd, so that no cut falls on a round probability that many rows may share


def micro_thresholds(probabilities: Floats, targets: Floats) -> Floats:
    """One cut for all labels: midway between the cut with the best F1, and half of that F1."""
    judged = ~np.isnan(targets)
    truth = targets[judged]
    bins = np.minimum(probabilities[judged] * _CUTS, _CUTS - 1).astype(int)
    hits = np.bincount(bins, truth, _CUTS)[::-1].cumsum()[::-1]
    predicted = np.bincount(bins, minlength=_CUTS)[::-1].cumsum()[::-1]
    f1 = 2 * hits / (predicted + truth.sum())
    best_cut = np.median(np.flatnonzero(f1 == f1.max())) / _CUTS
    return np.full(targets.shape[1], (best_cut + f1.max() / 2) / 2)


def macro_thresholds(probabilities: Floats, targets: Floats) -> Floats:
    """A cut for each label, at half of the best F1 that the probabilities lead one to expect.

    A rare label has too few positives to measure its F1 on them.
    """
    ranked = -np.sort(-probabilities, axis=0)
    predicted = np.arange(1, len(ranked) + 1)[:, None]
    expected = 2 * ranked.cumsum(axis=0) / (predicted + ranked.sum(axis=0))
    return np.asarray(expected.max(axis=0) / 2)


THRESHOLDS = {"micro": micro_thresholds, "macro": macro_thresholds}


# The terms: the score, its log, its gap to the row's top score, its lift over the base rate in
# standard deviations, the evidence of keywords, the log base rate, and a constant. Where there are
# label priors, three more follow: see `prior_terms`.
_PRIOR = np.array([5.0, 0, 0, 0, 0.75, 0, -2.5, 0, 0, 0])
_PULL = np.array([0.3, 1, 0.3, 1, 2, 1, 0.1, 1, 1, 1])
# A higher score never lowers a probability, which a few leave-one-out scores may well suggest.
_LOWEST = np.array([0, 0, 0, 0, 0, -np.inf, -np.inf, 0, 0, 0])
_PLAIN_TERMS = 7
_LOG_OFFSET = 0.02


class Signs(NamedTuple):
    """What speaks for each label of each row. All are rows x labels, or alike for all rows."""

    scores: Floats
    base_rates: Floats
    evidence: Floats | None  # of keywords
    prior_terms: Sequence[Floats] = ()


def prior_terms(scores: Floats, label_priors: Floats, positives: Floats) -> list[Floats]:
    """The mean prior; the same while a label has few positives; and the row's other scores."""
    if not len(label_priors):
        return []
    mean = label_priors.sum(axis=0) / len(label_priors)
    claimed = np.maximum(scores, 0).sum(axis=1, keepdims=True)
    return [mean, mean * (2 / (1 + positives)).astype(mean.dtype), -claimed]


@dataclass(frozen=True)
class Calibration:
    thresholds: Floats
    weights: Floats = field(default_factory=_PRIOR[:_PLAIN_TERMS].copy)

    @staticmethod
    def usual(labels: int) -> "Calibration":
        return Calibration(np.full(labels, 0.5))

    @staticmethod
    def fit(signs: Signs, targets: Floats, favour: str) -> "Calibration":
        """Only the targets may have seen their own row."""
        judged = ~np.isnan(targets)
        truth = targets[judged].astype(np.float64)
        if not truth.any():
            return Calibration.usual(targets.shape[1])
        terms = np.stack(np.broadcast_arrays(*_terms(signs))).reshape(-1, targets.size)
        weights = _logistic_regression(terms if judged.all() else terms[:, judged.ravel()], truth)
        probabilities = expit(weights @ terms).reshape(targets.shape)
        return Calibration(THRESHOLDS[favour](probabilities, targets), weights)

    def probabilities(self, signs: Signs) -> Floats:
        """The weighted terms, folded into a slope and an offset a label to save passes."""
        scores, base_rates, evidence, more = signs
        score, log, gap, lift, keywords, log_rate, constant, *others = self.weights.tolist()
        lifts = lift / _deviations(base_rates)
        offsets = constant + log_rate * np.log(base_rates) - lifts * base_rates
        logits = scores * (score + gap + lifts).astype(scores.dtype)
        logits += offsets.astype(scores.dtype)
        logits += log * _log(scores)
        logits -= gap * scores.max(axis=1, keepdims=True)
        if evidence is not None:
            logits += keywords * evidence
        for weight, term in zip(others, more, strict=False):  # a first text may follow numbers
            logits += weight * term
        return np.asarray(1 / (1 + np.exp(-np.minimum(np.maximum(logits, -30), 30))))

    def slopes(self, base_rates: Floats) -> Floats:
        """How fast each label's logit rises with its score, around a score of a third."""
        score, log, gap, lift = self.weights[:4]
        return np.asarray(score + 3 * log + gap + lift / _deviations(base_rates))


def _log(scores: Floats) -> Floats:
    return np.log(np.maximum(scores, 0) + _LOG_OFFSET)


def _deviations(base_rates: Floats) -> Floats:
    return np.sqrt(base_rates * (1 - base_rates))


def _terms(signs: Signs) -> list[Floats]:
    scores, base_rates, evidence, more = signs
    gaps = scores - scores.max(axis=1, keepdims=True)
    lifts = (scores - base_rates) / _deviations(base_rates)
    keywords = np.zeros(1) if evidence is None else evidence
    return [scores, _log(scores), gaps, lifts, keywords, np.log(base_rates), np.ones(1), *more]


def _logistic_regression(terms: Floats, truth: Floats) -> Floats:
    """Newton's method within bounds, run to convergence so that all workers get one result."""
    prior, pull, lowest = (each[: len(terms)] for each in (_PRIOR, _PULL, _LOWEST))

    def loss(weights: Floats) -> float:
        logits = weights @ terms
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return float(softplus.sum() - truth @ logits + pull @ (weights - prior) ** 2 / 2)

    from scipy.optimize import lsq_linear  # late, as it is slow to load and predicting needs none

    weights: Floats = prior.copy()
    reached = loss(weights)
    for _ in range(50):
        fitted = expit(weights @ terms)
        gradient = terms @ (fitted - truth) + pull * (weights - prior)
        variances = fitted * (1 - fitted)
        parts = ((terms[:, at] * variances[at]) @ terms[:, at].T for at in column_blocks(terms))
        root = np.linalg.cholesky(sum(parts, np.diag(pull)))
        bounds = (lowest - weights, np.inf)
        step = lsq_linear(root.T, -np.linalg.solve(root, gradient), bounds, method="bvls").x
        if np.abs(step).max() < 1e-4:  # the error left after this step is about its square
            return np.asarray(weights + step)
        while (lower := loss(weights + step)) > reached + 1e-9 and np.abs(step).max() > 1e-9:
            step /= 2
        weights, reached = weights + step, lower
    return weights


_PRIOR_ODDS = 0.003  # that a given word bears on a given label
_DENSE_CELLS = 2**21  # a larger table is nearly all zeros


class _Tallies(NamedTuple):
    """For pairs of a word and a label, among the rows that judge the label."""

    both: Floats
    word: Floats
    label: Floats
    rows: Floats


@dataclass(frozen=True)
class Keywords:
    strengths: Matrix  # columns x labels, to the fourth power: a row's strongest word rules its sum

    @staticmethod
    def fit(rows: Matrix, targets: Floats) -> tuple["Keywords | None", Floats]:
        """Also returns the evidence that each row would get, had it not been counted."""
        if not rows.nnz or not (targets == 1).any():
            return None, np.zeros(targets.shape)
        present = _presence(rows)
        judged = (~np.isnan(targets)).astype(np.float32)
        positive = (targets == 1).astype(np.float32)
        together = sp.coo_array(present.T @ sp.csr_array(positive))
        words, labels = together.coords
        word_counts = present.sum(axis=0)[words]
        if not judged.all():
            word_counts = (present.T @ judged)[words, labels]
        both, word, label, count = (
            np.asarray(each, dtype=np.float64)
            for each in (together.data, word_counts, positive.sum(0)[labels], judged.sum(0)[labels])
        )

        def table(tallies: _Tallies) -> Matrix:
            cells = (_strength(tallies) ** 4).astype(np.float32), (words, labels)
            strengths = sp.coo_array(cells, shape=together.shape)
            return (
                strengths.toarray() if prod(together.shape) <= _DENSE_CELLS else strengths.tocsr()
            )

        if_positive = as_dense(present @ table(_Tallies(both - 1, word - 1, label - 1, count - 1)))
        if_negative = as_dense(present @ table(_Tallies(both, word - 1, label, count - 1)))
        leave_one_out = _evidence(np.where(positive, if_positive, if_negative))
        return Keywords(table(_Tallies(both, word, label, count))), leave_one_out

    def evidence(self, rows: Matrix) -> Floats:
        """Rows x labels; 0 for none."""
        return _evidence(as_dense(_presence(rows) @ self.strengths))


def _presence(rows: Matrix) -> Matrix:
    return unchecked_csr(np.ones(rows.nnz, np.float32), rows.indices, rows.indptr, rows.shape[1])


def _evidence(sums: Floats) -> Floats:
    return np.sqrt(np.sqrt(np.sqrt(sums)))


def _strength(tallies: _Tallies) -> Floats:
    """The word's log odds ratio, times the posterior probability that the label depends on it."""
    both, word, label, rows = tallies
    word_only, label_only = np.maximum(word - both, 0), label - both
    neither = np.maximum(rows - word - label_only, 0)
    log_bayes_factor = (
        betaln(both + 1, word_only + 1)
        + betaln(label_only + 0.5, neither + 0.5)
        - betaln(label + 0.5, np.maximum(rows - label, 0) + 0.5)
    )
    with_word = (both + 0.5) / (both + word_only + 1)
    without = (label_only + 0.5) / (label_only + neither + 1)
    lift = np.maximum(logit(with_word) - logit(without), 0) * (both > 0)
    return np.asarray(lift * expit(log_bayes_factor + np.log(_PRIOR_ODDS)))
