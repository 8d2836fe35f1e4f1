"""The kernel model of a log of some length, and the steps from one length to a greater one.

Some labels are taught by examples alone, such as {"threat": true}, and never denied.
A regression on positives alone says yes to everything. Until a few negatives give it a contrast,
such a label is also predicted for the rows that lie as near to its examples as these do to each
other.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from askwise.models.base import Prediction
from askwise.models.features import Features, Floats, Ints
from askwise.models.features.scaling import Scaled
from askwise.models.kernel.calibration import Calibration, Keywords, Signs, prior_terms
from askwise.models.kernel.landmarks import Scorer, Scorers, squared_distances
from askwise.models.kernel.milestones import (
    calibration_rows,
    has_plenty,
    last_calibration,
    last_refit,
    ridge_rows,
)
from askwise.models.kernel.passages import by_passages
from askwise.models.kernel.priors import Counts, fit_prior, volunteered, weighted
from askwise.models.kernel.regression import (
    Exact,
    Nystrom,
    Regression,
    TrainingRows,
    fit_residual_ridge,
)
from askwise.models.kernel.retune import Retune, Taught, with_meaning
from askwise.models.lessons import Lessons, read

_ENOUGH_NEGATIVES = 30
_MOST_EXAMPLES = 64
_LEAST_SPREAD = 0.01
# The mean cosine of a text's words with the examples'. Unrelated texts reach about half of this.
_SHARED_WORDS, _SHARED_SPREAD = 0.12, 0.03


@dataclass(frozen=True)
class Examples:
    label: int
    rows: Scaled
    reach: float  # the mean squared distance to the examples at which the label is decided
    spread: float
    texts: bool

    @staticmethod
    def of(label: int, rows: Scaled, texts: bool) -> "Examples":
        apart = squared_distances(rows, rows).sum(axis=1) / max(len(rows) - 1, 1)
        reach, spread = float(np.median(apart)), float(apart.std())
        if texts:  # the more words they share, the less a text at their edge can be there by chance
            reach *= 1 + float(_shared_words(rows, rows).mean() - 1 / len(rows)) ** 2
        return Examples(label, rows, reach + _LEAST_SPREAD, spread + _LEAST_SPREAD, texts)

    def probabilities(self, rows: Scaled, threshold: float) -> Floats:
        nearer = (self.reach - squared_distances(rows, self.rows).mean(axis=1)) / self.spread
        if self.texts:  # or examples with nothing in common would be as near to any text
            shared = _shared_words(rows, self.rows)
            nearer = np.minimum(nearer, (shared - _SHARED_WORDS) / _SHARED_SPREAD)
        return np.asarray(expit(logit(threshold) + np.clip(2 * nearer, -30, 2)))


def _shared_words(rows: Scaled, examples: Scaled) -> Floats:
    own = examples.sparse
    return np.asarray(rows.sparse @ own.sum(axis=0) / max(own.power(2).sum(), 1e-12))


def find_examples(retune: Retune, counts: Counts, lessons: Lessons) -> tuple[Examples, ...]:
    lacking = (counts.biased() > 0) & (counts.judged - counts.positive < _ENOUGH_NEGATIVES)
    if not lacking.any():
        return ()
    positions = lessons.current()
    targets = lessons.targets(positions)
    given = volunteered(targets)
    found = []
    for label in np.flatnonzero(lacking).tolist():
        newest = positions[given[:, label]][-_MOST_EXAMPLES:]
        texts = any(lessons.features(newest).texts)
        examples = Examples.of(label, retune.rows(lessons, newest).batch.rows, texts)
        if len(denied := positions[targets[:, label] == 0]):
            claimed = examples.probabilities(retune.rows(lessons, denied).batch.rows, 0.5) > 0.5
            if claimed.sum() >= len(newest):  # the answers near them say no as often as yes
                continue
        found.append(examples)
    return tuple(found)


_UPDATE_ROWS, _REFIT_ROWS = 256, 1024
_PREDICTION_ROWS = 1024
_PREDICTION_CELLS = 2**22
_LEAVE_ONE_OUT_ROWS = 2048
_LABEL_CELLS, _FEWEST_ROWS = 2**18, 128


def _at_once(rows: int, labels: int) -> int:
    """With many labels, fewer rows, so that what is worked out for them stays small."""
    return min(rows, max(_LABEL_CELLS // labels, _FEWEST_ROWS))


@dataclass(frozen=True)
class Fit:
    retune: Retune
    length: int
    regression: Regression
    counts: Counts
    calibration: Calibration
    prior: Floats  # label priors x labels: the weights of the prior mean
    keywords: Keywords | None = None
    ridge: Floats | None = None  # the residual ridge: sparse columns x labels, as of the refit
    examples: tuple[Examples, ...] = ()
    results: tuple[Floats, Floats] | None = None  # a cache of `calibration_results`

    @staticmethod
    def empty(retune: Retune, lessons: Lessons) -> "Fit":
        """Nothing learned yet, in the form that will last until the next re-tune."""
        nothing, targets, _ = retune.rows(lessons, np.zeros(0, dtype=int))
        gamma, noise = retune.tuning.gamma, retune.tuning.noise
        regression: Regression
        if retune.nystrom:
            regression = Nystrom.empty(retune.landmarks, noise, nothing.targets.shape[1])
        else:
            regression = Exact.empty(nothing, gamma, noise)
        calibration = Calibration.usual(lessons.label_count)
        usual = retune.meaning.usual_weights if retune.meaning else np.zeros(0)
        prior = np.tile(usual[:, None], lessons.label_count)
        return Fit(retune, 0, regression, Counts.of(targets), calibration, prior)

    @staticmethod
    def of(retune: Retune, lessons: Lessons) -> "Fit":
        """The whole log learned afresh, but not yet calibrated."""
        fit = Fit.empty(retune, lessons)
        if not isinstance(fit.regression, Nystrom):
            return fit.advanced(lessons)
        positions = lessons.current()
        parts = np.array_split(
            positions, -(-len(positions) // _at_once(_REFIT_ROWS, lessons.label_count))
        )
        counts = fit.counts

        def batches() -> Iterator[TrainingRows]:
            nonlocal counts
            for batch, given, _ in (retune.rows(lessons, part) for part in parts):
                counts = counts.plus(given, 1)
                yield batch

        regression = fit.regression.refitted(batches())
        fit = replace(fit, length=len(lessons), regression=regression, counts=counts)
        return fit._with_residual_ridge(lessons) if retune.needs_residual_ridge() else fit

    def advanced(self, lessons: Lessons) -> "Fit":
        """Take out the rows that were corrected since, and take in the new ones that stand."""
        if len(lessons) == self.length:
            return self
        gone, new = lessons.changes_since(self.length)
        fit = self._changed(lessons, gone, -1)._changed(lessons, new, 1)
        return replace(fit, length=len(lessons))

    def _changed(self, lessons: Lessons, positions: Ints, sign: int) -> "Fit":
        regression, counts = self.regression, self.counts
        step = _at_once(_UPDATE_ROWS, lessons.label_count)
        for start in range(0, len(positions), step):
            batch, given, _ = self.retune.rows(lessons, positions[start : start + step])
            regression = regression.plus(batch) if sign > 0 else regression.minus(batch)
            counts = counts.plus(given, sign)
        return replace(self, regression=regression, counts=counts)

    def _with_residual_ridge(self, lessons: Lessons) -> "Fit":
        """Fit what the regression leaves unexplained."""
        fit, positions = self, ridge_rows(lessons)
        if self.retune.prior_count:
            fit = replace(self, prior=self._leave_one_out(self.calibration_sample(lessons))[1])
        parts, residuals = [], np.empty((len(positions), lessons.label_count), dtype=np.float32)
        step = _at_once(_PREDICTION_ROWS, lessons.label_count)
        for start in range(0, len(positions), step):
            chunk = slice(start, start + step)
            features, targets = read(lessons, positions[chunk])
            rows, _, scores = fit._scored(features)
            parts.append(rows.sparse)
            residuals[chunk] = np.nan_to_num(targets.astype(float) - scores)
        return replace(fit, ridge=fit_residual_ridge(sp.vstack(parts, format="csr"), residuals))

    def calibrated(self, lessons: Lessons, favour: str) -> "Fit":
        taught = self.calibration_sample(lessons)
        scores, prior = self._leave_one_out(taught)
        if self._ridge_spared_rows(lessons):
            scores += taught.batch.rows.sparse @ self.ridge
        fit = replace(self, prior=prior)
        keywords, signs = fit._signs_without_each(taught, scores)
        targets = self.counts.fair(taught.given)
        calibration = Calibration.fit(signs, targets, favour)
        results = calibration.probabilities(signs), targets
        return replace(fit, calibration=calibration, keywords=keywords, results=results)

    def _leave_one_out(self, taught: Taught) -> tuple[Floats, Floats]:
        """Each row's scores without the row itself, and the prior's weights that suit them best."""
        batch, given, label_priors = taught
        rates, fits = self.counts.without_each(given).rates(), self.regression.leave_one_out(batch)
        fits, prior_fits, ones = self._parted(fits)
        scores = fits + rates * (1 - ones)
        if self.retune.meaning is None or not len(label_priors):
            return scores, self.prior
        prior = fit_prior(
            given - scores, label_priors - prior_fits, self.retune.meaning.usual_weights
        )
        unjudged = scores + weighted(label_priors - prior_fits, prior.weights)
        return np.where(np.isnan(given), unjudged, given - prior.residuals), prior.weights

    def _signs_without_each(self, taught: Taught, scores: Floats) -> tuple[Keywords | None, Signs]:
        counts = self.counts.without_each(taught.given)
        keywords, evidence = Keywords.fit(taught.batch.rows.sparse, taught.given)
        scores, rates = self._debiased(scores, counts.rates(), taught.label_priors)
        terms = prior_terms(scores, taught.label_priors, counts.positive)
        return keywords, Signs(scores, rates, evidence, terms)

    def _debiased(
        self, scores: Floats, rates: Floats, label_priors: Floats
    ) -> tuple[Floats, Floats]:
        if not self._is_biased:
            return scores, rates
        return self.counts.debiased(
            scores, rates, weighted(label_priors, self.prior) if len(label_priors) else 0
        )

    def with_examples(self, lessons: Lessons) -> "Fit":
        examples = find_examples(self.retune, self.counts, lessons)
        return replace(self, examples=examples) if examples or self.examples else self

    def leave_one_out(self, lessons: Lessons) -> Floats:
        """Probabilities for `lessons.current()`. The residual ridge cannot leave a row out."""
        rows, parts = lessons.current(), []
        for positions in np.array_split(rows, -(-len(rows) // _LEAVE_ONE_OUT_ROWS)):
            taught = self.retune.rows(lessons, positions)
            _, signs = self._signs_without_each(taught, self._leave_one_out(taught)[0])
            parts.append(self.calibration.probabilities(signs).astype(np.float32))
        return np.vstack(parts)

    def calibration_results(self, lessons: Lessons) -> tuple[Floats, Floats]:
        """Leave-one-out probabilities and their targets, as they stood at the last calibration."""
        if self.results is not None:
            return self.results
        then = lessons.first(last_calibration(lessons, self.retune.start))
        if not len(then.current()):
            return np.zeros((0, lessons.label_count)), np.zeros((0, lessons.label_count))
        gone, new = lessons.changes_since(len(then))
        fit = self._changed(lessons, new, -1)._changed(lessons, gone, 1)
        taught = fit.calibration_sample(then)
        scores = fit._leave_one_out(taught)[0]
        if fit._ridge_spared_rows(then):
            scores += taught.batch.rows.sparse @ self.ridge
        signs = fit._signs_without_each(taught, scores)[1]
        return self.calibration.probabilities(signs), fit.counts.fair(taught.given)

    def calibration_sample(self, lessons: Lessons) -> Taught:
        """If possible, rows that the residual ridge has not seen: it cannot leave one out."""
        seen = None
        if self._ridge_spared_rows(lessons):
            seen = ridge_rows(self._as_refitted(lessons))
        return self.retune.rows(lessons, calibration_rows(lessons, without=seen))

    def _ridge_spared_rows(self, lessons: Lessons) -> bool:
        return self.ridge is not None and has_plenty(self._as_refitted(lessons))

    def _as_refitted(self, lessons: Lessons) -> Lessons:
        return lessons.first(last_refit(lessons, self.retune.start))

    def ready(self) -> "Fit":
        """Builds the scorer now, on the thread that learns, and not in the next prediction."""
        _ = self._scorer
        return self

    def for_predicting(self) -> "Fit":
        """Without the regression, of which the scorer holds all that a prediction needs."""
        slim = copy(self.ready())
        vars(slim).update(regression=None, results=None)
        return slim

    def predict(self, features: Features) -> Prediction:
        usual, thresholds = self.retune.text_length, self.calibration.thresholds
        return by_passages(self._predict_whole, features, usual, thresholds)

    def _predict_whole(self, features: Features) -> Prediction:
        rates, positives = self._rates, self.counts.positive
        probabilities = np.empty((len(features), len(rates)), dtype=np.float32)
        supported = (positives > 0)[None].repeat(len(features), axis=0)
        step = _PREDICTION_CELLS // (self.retune.scaler.dense_width + 1) + 1
        step = min(step, _at_once(_PREDICTION_ROWS, len(rates)))
        for start in range(0, len(features), step):
            chunk = slice(start, start + step)
            some = features if len(features) <= step else features.take(chunk)
            rows, label_priors, scores = self._scored(some)
            if self.ridge is not None:
                scores += rows.sparse @ self.ridge
            evidence = self.keywords.evidence(rows.sparse) if self.keywords else None
            scores, fair_rates = self._debiased(scores, rates, label_priors)
            signs = Signs(
                scores, fair_rates, evidence, prior_terms(scores, label_priors, positives)
            )
            probabilities[chunk] = self.calibration.probabilities(signs)
            for each in self.examples:
                alike = each.probabilities(rows, self.calibration.thresholds[each.label])
                probabilities[chunk, each.label] = alike.clip(probabilities[chunk, each.label])
            if len(label_priors):  # a label without a positive can only be predicted by its name
                supported[chunk] |= label_priors.any(axis=0)
        return Prediction(probabilities, (probabilities > self.calibration.thresholds) & supported)

    def _scored(self, features: Features) -> tuple[Scaled, Floats, Floats]:
        """The rows, their label priors, and their scores by the prior and the regression."""
        features, label_priors = with_meaning(self.retune.meaning, features)
        rows = self.retune.scaler.transform(features)
        scores = self._scorer.scores(rows)
        return (
            rows,
            label_priors,
            scores + weighted(label_priors, self.prior) if len(label_priors) else scores,
        )

    def landmark_weights(self) -> Floats:
        """Landmarks x labels: what the kernel's values add to the base rates and the prior."""

        def combined(outputs: Floats) -> Floats:
            labels, prior_columns, ones = self._parted(outputs)
            named = weighted(prior_columns, self.prior[: len(prior_columns)])
            return labels - ones * self._rates - named

        return self.regression.weights_for(combined)

    @cached_property
    def _rates(self) -> Floats:
        return self.counts.rates()

    @cached_property
    def _is_biased(self) -> bool:
        return bool(self.counts.biased().any())

    @cached_property
    def _scorer(self) -> Scorer:
        weights, rates = self.landmark_weights(), self._rates
        scorers = self.retune.scorers if self.retune.nystrom else Scorers(self.regression.landmarks)
        return scorers.scorer(weights, rates, self.calibration.slopes(rates))

    def _parted(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The regression's columns for the labels, for each label prior, and for the ones."""
        shape = len(outputs), 1 + self.retune.prior_count, len(self.counts.judged)
        parts = outputs[:, :-1].reshape(shape).transpose(1, 0, 2)
        return parts[0], parts[1:], outputs[:, -1:]
