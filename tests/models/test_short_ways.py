"""Each short way on the hot path, beside the plain calculation that it stands for."""

import numpy as np
import pytest
import scipy.sparse as sp

from askwise.models import Features, Lessons
from askwise.models.features.columns import Postings, find, row_sums
from askwise.models.features.features import unchecked_csr
from askwise.models.features.scaling import Scaled
from askwise.models.kernel.landmarks import Landmarks, Scorers
from askwise.models.kernel.milestones import last_retune
from askwise.models.refitting import stretch


@pytest.mark.parametrize("spacing", [1, 10**6], ids=["table", "search"])
def test_columns_are_found(spacing):
    known, columns = np.array([2, 3, 7]) * spacing, np.array([7, 0, 2, 8, 900, 3, 4]) * spacing
    assert find(known, columns).tolist() == [2, -1, 0, -1, -1, 1, -1]


def made_up_rows(rng, count, dense_width, shares):
    filled = rng.random((count, len(shares))) < shares
    sparse = sp.csr_array(filled * rng.normal(size=filled.shape) / 4, dtype=np.float32)
    return Scaled(rng.normal(size=(count, dense_width)).astype(np.float32) / 4, sparse)


@pytest.mark.parametrize("dense_width", [0, 5])
@pytest.mark.parametrize("shares", [[], [0.5] * 9, [0.02] * 9, [0.02, 0.5, 0] * 9])
@pytest.mark.parametrize(("slope", "real"), [(1, np.float32), (10**6, np.float64)])
def test_the_scorer_gives_the_kernel_times_the_weights(dense_width, shares, slope, real):
    rng = np.random.default_rng(0)
    landmarks = Landmarks(made_up_rows(rng, 150, dense_width, shares), gamma=0.7)
    rows = made_up_rows(rng, 400, dense_width, [0.3] * len(shares))
    weights, offsets = rng.normal(size=(150, 3)) / 2, rng.random(3)
    scores = Scorers(landmarks).scorer(weights, offsets, np.full(3, slope)).scores(rows)
    assert scores.dtype == real
    expected = landmarks.kernel(rows) @ weights + offsets
    rounding = 4 * np.finfo(real).eps * np.abs(weights).sum(axis=0).max()
    np.testing.assert_allclose(scores, expected, rtol=0, atol=rounding)


def test_a_wide_kernel_with_large_weights_stays_in_float32_and_precise():
    rng = np.random.default_rng(0)
    landmarks = Landmarks(made_up_rows(rng, 300, 16, []), gamma=0.02)
    rows, weights = made_up_rows(rng, 200, 16, []), 20 * rng.normal(size=(300, 3))
    weights -= weights.mean(axis=0)
    scores = Scorers(landmarks).scorer(weights, np.zeros(3), np.ones(3)).scores(rows)
    assert scores.dtype == np.float32
    assert np.std(scores - landmarks.kernel(rows) @ weights) < 1e-5


def log_with_corrections(rows=120):
    rng, replaces, standing = np.random.default_rng(0), [], []
    for row in range(rows):
        corrects = standing and rng.random() < 0.2
        replaces.append(standing.pop(rng.integers(len(standing))) if corrects else -1)
        standing.append(row)
    targets = np.where(rng.random((rows, 1)) < 0.2, np.nan, 1)
    return Lessons.of(Features.of(np.zeros((rows, 1))), targets, replaces=replaces)


def test_the_changes_lead_from_one_labelled_set_to_the_next():
    log = log_with_corrections()
    for count in range(len(log)):
        for later in (log.first(count + 1), log.first(count + 9)):
            before, now = set(log.first(count).current()), set(later.current())
            gone, new = later.changes_since(count)
            assert (gone.tolist(), new.tolist()) == (sorted(before - now), sorted(now - before))


def test_a_retune_is_at_a_milestone_or_where_the_landmarks_is_passed():
    log, max_landmarks = log_with_corrections(), 30
    over = [len(log.first(count).current()) > max_landmarks for count in range(len(log) + 1)]
    for count in range(len(log) + 1):
        start = stretch(count, 1.2).start
        expected = next((at for at in range(start, count + 1) if over[at]), start)
        assert last_retune(log.first(count), max_landmarks) == expected


@pytest.mark.parametrize("at_once", [7, 2**18])
@pytest.mark.parametrize("share", [0, 0.05, 0.6])
def test_postings_give_the_product(monkeypatch, at_once, share):
    monkeypatch.setattr("askwise.models.features.columns._TERMS_AT_ONCE", at_once)
    rng = np.random.default_rng(0)
    left, right = (made_up_rows(rng, count, 0, [share] * 30).sparse for count in (25, 12))
    terms = left.toarray()[:, None, :] * right.toarray()
    index, sums = Postings(right.T), np.ones((25, 12), np.float32)
    index.add_products(left, to=sums)
    np.testing.assert_allclose(sums, 1 + terms.sum(axis=2), atol=1e-6)
    later = np.zeros((9, 12), np.float32)
    index.add_products(left, to=later, first=11)
    np.testing.assert_allclose(later, terms[11:20].sum(axis=2), atol=1e-6)


def test_rows_without_values_sum_to_zero():
    starts = np.array([0, 0, 2, 2, 3, 3])
    assert row_sums(np.array([1.0, 2.0, 4.0]), starts).tolist() == [0, 3, 0, 4, 0]


def test_unchecked_arrays_of_one_shape_share_nothing_and_can_be_put_in_order():
    starts = np.array([0, 3, 3])
    for columns, expected in [([0, 1, 2], [1, 2, 4]), ([2, 0, 2], [2, 0, 5])]:
        matrix = unchecked_csr(np.array([1.0, 2.0, 4.0]), np.array(columns), starts, 3)
        matrix.sum_duplicates()
        assert matrix.indices.tolist() == sorted(set(columns))
        assert matrix.toarray().tolist() == [expected, [0, 0, 0]]
    assert starts.tolist() == [0, 3, 3]
