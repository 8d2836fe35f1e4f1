"""The kernel model of a log of some length, and the steps from one length to a greater one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from askwise.models.base import Prediction
from askwise.models.features import Features, Floats, Ints
from askwise.models.features.scaling import Scaled
from askwise.models.kernel.calibration import Calibration, Signs, cue_terms
from askwise.models.kernel.keywords import Keywords
from askwise.models.kernel.milestones import last_calibration, last_refit
from askwise.models.kernel.one_sided import Examples, find_examples
from askwise.models.kernel.prior import fit_prior, weighted
from askwise.models.kernel.rates import Counts
from askwise.models.kernel.regression import Exact, Nystrom, Regression, TrainingRows
from askwise.models.kernel.residual_ridge import fit_residual_ridge
from askwise.models.kernel.retune import Retune, Taught, with_meaning
from askwise.models.kernel.samples import calibration_rows, has_plenty, ridge_rows
from askwise.models.kernel.scorer import Scorer, Scorers
from askwise.models.lessons import Lessons, read

_UPDATE_ROWS, _REFIT_ROWS = 256, 1024
_PREDICTION_ROWS = 1024
_PREDICTION_CELLS = 2**22
_LEAVE_ONE_OUT_ROWS = 2048


@dataclass(frozen=True)
class Fit:
    retune: Retune
    length: int
    regression: Regression
    counts: Counts
    calibration: Calibration
    prior: Floats  # cues x labels: the weights of the prior mean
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
        parts = np.array_split(positions, -(-len(positions) // _REFIT_ROWS))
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
        for start in range(0, len(positions), _UPDATE_ROWS):
            batch, given, _ = self.retune.rows(lessons, positions[start : start + _UPDATE_ROWS])
            regression = regression.plus(batch) if sign > 0 else regression.minus(batch)
            counts = counts.plus(given, sign)
        return replace(self, regression=regression, counts=counts)

    def _with_residual_ridge(self, lessons: Lessons) -> "Fit":
        """Fit what the regression leaves unexplained."""
        fit, positions = self, ridge_rows(lessons)
        if self.retune.cue_count:
            fit = replace(self, prior=self._leave_one_out(self.calibration_sample(lessons))[1])
        parts, residuals = [], np.empty((len(positions), lessons.label_count), dtype=np.float32)
        for start in range(0, len(positions), _PREDICTION_ROWS):
            chunk = slice(start, start + _PREDICTION_ROWS)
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
        batch, given, cues = taught
        rates, fits = self.counts.without_each(given).rates(), self.regression.leave_one_out(batch)
        fits, cue_fits, ones = self._parted(fits)
        scores = fits + rates * (1 - ones)
        if self.retune.meaning is None or not len(cues):
            return scores, self.prior
        prior = fit_prior(given - scores, cues - cue_fits, self.retune.meaning.usual_weights)
        unjudged = scores + weighted(cues - cue_fits, prior.weights)
        return np.where(np.isnan(given), unjudged, given - prior.residuals), prior.weights

    def _signs_without_each(self, taught: Taught, scores: Floats) -> tuple[Keywords | None, Signs]:
        counts = self.counts.without_each(taught.given)
        keywords, evidence = Keywords.fit(taught.batch.rows.sparse, taught.given)
        scores, rates = self._debiased(scores, counts.rates(), taught.cues)
        terms = cue_terms(scores, taught.cues, counts.positive)
        return keywords, Signs(scores, rates, evidence, terms)

    def _debiased(self, scores: Floats, rates: Floats, cues: Floats) -> tuple[Floats, Floats]:
        if not self.counts.biased().any():
            return scores, rates
        return self.counts.debiased(scores, rates, weighted(cues, self.prior) if len(cues) else 0)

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

    def predict(self, features: Features) -> Prediction:
        rates, positives = self.counts.rates(), self.counts.positive
        probabilities = np.empty((len(features), len(rates)), dtype=np.float32)
        supported = np.tile(positives > 0, (len(features), 1))
        step = min(
            _PREDICTION_ROWS, _PREDICTION_CELLS // (self.retune.scaler.dense_width() + 1) + 1
        )
        for start in range(0, len(features), step):
            chunk = slice(start, start + step)
            some = features if len(features) <= step else features.take(chunk)
            rows, cues, scores = self._scored(some)
            if self.ridge is not None:
                scores += rows.sparse @ self.ridge
            evidence = self.keywords.evidence(rows.sparse) if self.keywords else None
            scores, fair_rates = self._debiased(scores, rates, cues)
            signs = Signs(scores, fair_rates, evidence, cue_terms(scores, cues, positives))
            probabilities[chunk] = self.calibration.probabilities(signs)
            for each in self.examples:
                alike = each.probabilities(rows, self.calibration.thresholds[each.label])
                probabilities[chunk, each.label] = alike.clip(probabilities[chunk, each.label])
            if len(cues):  # a label without a positive can only be predicted by its name
                supported[chunk] |= cues.any(axis=0)
        return Prediction(probabilities, (probabilities > self.calibration.thresholds) & supported)

    def _scored(self, features: Features) -> tuple[Scaled, Floats, Floats]:
        """The rows, their cues, and their scores by the prior and the regression."""
        features, cues = with_meaning(self.retune.meaning, features)
        rows = self.retune.scaler.transform(features)
        scores = self._scorer.scores(rows)
        return rows, cues, scores + weighted(cues, self.prior) if len(cues) else scores

    def landmark_weights(self) -> Floats:
        """Landmarks x labels: what the kernel's values add to the base rates and the prior."""
        weights, cue_weights, ones = self._parted(self.regression.weights)
        named = weighted(cue_weights, self.prior[: len(cue_weights)])
        return weights - ones * self.counts.rates() - named

    @cached_property
    def _scorer(self) -> Scorer:
        weights, rates = self.landmark_weights(), self.counts.rates()
        scorers = self.retune.scorers if self.retune.nystrom else Scorers(self.regression.landmarks)
        return scorers.scorer(weights, rates, self.calibration.slopes(rates))

    def _parted(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The regression's columns for the labels, for each cue, and for the ones."""
        labels, *cues = np.hsplit(outputs[:, :-1], 1 + self.retune.cue_count)
        return labels, np.reshape(cues, (len(cues), *labels.shape)), outputs[:, -1:]
