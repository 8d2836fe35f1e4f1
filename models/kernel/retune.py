"""What stays fixed from one re-tune to the next. It depends on the log up to the re-tune alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from askwise.models.features import Features, Floats, Ints
from askwise.models.features.label_priors import Meaning
from askwise.models.features.scaling import Scaler
from askwise.models.kernel.landmarks import Landmarks, Scorers, squared_distances
from askwise.models.kernel.milestones import evenly, is_settled, last_retune, sample
from askwise.models.kernel.passages import usual_length
from askwise.models.kernel.priors import Counts
from askwise.models.kernel.regression import TrainingRows
from askwise.models.kernel.tuning import Tuning, weigh_blocks, weigh_word_vectors
from askwise.models.lessons import Lessons, read

SPARE_COLUMNS = 4096
_VOCABULARY_ROWS = 8192
# Of the landmarks, for mostly sparse rows. The residual ridge makes up for most of the rest.
_SPARSE_SHARE = 5 / 6


class Taught(NamedTuple):
    """Some rows of the log. `given` is rows x labels, and so is each of the label priors."""

    batch: TrainingRows
    given: Floats
    label_priors: Floats


@dataclass(frozen=True)
class Retune:
    start: int
    nystrom: bool  # whether the labelled set was too large for every row to be a landmark
    meaning: Meaning | None
    prior_count: int  # that the regression takes off; none if it has seen no text
    scaler: Scaler
    text_length: float | None  # the usual one
    tuning: Tuning
    landmarks: Landmarks
    positions: Ints  # of the landmarks
    rates: Floats  # among the sampled rows, for the labels and then zeros for the label priors
    _weights: list[Floats] = field(default_factory=list, init=False, compare=False)  # a cache

    @staticmethod
    def of(lessons: Lessons, max_landmarks: int, tuning: Tuning | None = None) -> "Retune":
        lessons, meaning = lessons.first(last_retune(lessons, max_landmarks)), lessons.meaning
        features, targets = read(lessons, positions := sample(lessons, max_landmarks))
        features = meaning.with_vectors(features) if meaning else features
        prior_count = len(meaning.usual_weights) if meaning and features.texts else 0
        rates = Counts.of(targets).rates()
        nystrom = len(lessons.current()) > max_landmarks
        scaler = Scaler.fit(features, SPARE_COLUMNS, markers=True)
        if nystrom and scaler.has_many_columns():  # the landmarks hold too few of the telling ones
            more = lessons.features(sample(lessons, _VOCABULARY_ROWS))
            scaler = Scaler.fit(
                meaning.with_vectors(more) if meaning else more, SPARE_COLUMNS, markers=True
            )
        residuals = targets - rates
        scaler = weigh_word_vectors(scaler, features, residuals)
        scaler = weigh_blocks(scaler, features, residuals)
        rows = scaler.transform(features)
        tuning = tuning or Tuning.best(
            squared_distances(rows, rows), residuals, is_settled(lessons)
        )
        rates = np.concatenate([rates, np.zeros(prior_count * len(rates))])
        if nystrom and is_settled(lessons) and rows.sparse.nnz > rows.dense.size:
            kept = evenly(len(rows), round(_SPARSE_SHARE * len(rows)))
            rows, positions = rows.take(kept), positions[kept]
        landmarks = Landmarks(rows, tuning.gamma)
        return Retune(
            len(lessons),
            nystrom,
            meaning,
            prior_count,
            scaler,
            usual_length(features.texts),
            tuning,
            landmarks,
            positions,
            rates,
        )

    def _filling_weights(self, lessons: Lessons) -> Floats:
        """The regression on the landmarks, which fills in the labels that were not judged.

        It does so alike whenever it is asked, so that a correction subtracts just what was added.
        """
        if not self._weights:
            residuals = _beside(*self._read(lessons, self.positions)[1:])[:, :-1] - self.rates
            gram = self.landmarks.among(self.landmarks.rows)
            gram += self.tuning.noise * np.eye(len(gram))
            self._weights[:] = [_solve_judged(gram, residuals)]
        return self._weights[0]

    def needs_residual_ridge(self) -> bool:
        """An exact regression explains all that the sparse columns say."""
        return self.nystrom and self.landmarks.rows.sparse.nnz > 0

    @cached_property
    def scorers(self) -> Scorers:
        return Scorers(self.landmarks)

    def rows(self, lessons: Lessons, positions: Ints) -> Taught:
        """The batch's targets are the labels, each label prior for them all, and a column of ones.

        A regression is linear in its targets. So the other columns let the weighted label priors
        and the base rates be taken off afterwards, whatever they are by then.
        """
        features, given, label_priors = self._read(lessons, positions)
        rows, targets = self.scaler.transform(features), _beside(given, label_priors)
        if len(partial := np.flatnonzero(np.isnan(given).any(axis=1))):
            kernel, known = self.landmarks.kernel(rows.take(partial)), targets[partial, :-1]
            guesses = self.rates + kernel @ self._filling_weights(lessons)
            targets[partial, :-1] = np.where(np.isnan(known), guesses, known)
        return Taught(TrainingRows(positions, rows, targets), given, label_priors)

    def _read(self, lessons: Lessons, positions: Ints) -> tuple[Features, Floats, Floats]:
        features, given = read(lessons, positions)
        label_priors: Floats = np.zeros((self.prior_count, *given.shape))
        if self.prior_count and features.texts:
            features, label_priors = with_meaning(self.meaning, features)
        return features, given.astype(np.float64), label_priors


def with_meaning(meaning: Meaning | None, features: Features) -> tuple[Features, Floats]:
    """Without a text among the rows, there are no label priors."""
    if meaning is None or not features.texts:
        return features, np.zeros((0, len(features), 0))
    return meaning.read(features)


def _beside(targets: Floats, label_priors: Floats) -> Floats:
    """A label's label priors are unknown where it is, so that both are filled in alike."""
    unknown = np.isnan(targets)
    columns = np.hstack([targets, *label_priors, np.ones((len(targets), 1))])
    if unknown.any():
        columns[:, :-1][np.tile(unknown, 1 + len(label_priors))] = np.nan
    return columns


def _solve_judged(gram: Floats, residuals: Floats) -> Floats:
    """Each label's weights from the rows that judge it.

    Labels that share their judged rows share a factorisation.
    """
    judged, weights = ~np.isnan(residuals), np.zeros_like(residuals)
    groups: dict[bytes, list[int]] = {}
    for label, column in enumerate(judged.T):
        groups.setdefault(column.tobytes(), []).append(label)
    inverse = np.linalg.inv(gram)
    for labels in groups.values():
        known, unknown = np.flatnonzero(judged[:, labels[0]]), np.flatnonzero(~judged[:, labels[0]])
        cells = np.ix_(known, np.array(labels))
        if len(known) <= len(unknown):
            weights[cells] = np.linalg.solve(gram[np.ix_(known, known)], residuals[cells])
        else:  # it is cheaper to take the few unknown rows out of the whole inverse
            whole = inverse @ np.nan_to_num(residuals[:, labels])
            excess = np.linalg.solve(inverse[np.ix_(unknown, unknown)], whole[unknown])
            weights[cells] = (whole - inverse[:, unknown] @ excess)[known]
    return weights
