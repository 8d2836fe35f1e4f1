import numpy as np
import pytest
import scipy.sparse as sp

from askwise.models import Features, Lessons
from askwise.models.features.columns import find_markers
from askwise.models.features.scaling import Scaler
from askwise.models.kernel import KernelModel
from askwise.service import ActiveLearner
from support.tasks import micro_f1

pytestmark = pytest.mark.filterwarnings("error")


def task(markers, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 8))
    Y = X @ rng.normal(size=(8, 3)) > 0
    marked = rng.random(X.shape) < share
    return np.where(marked, rng.choice(markers, X.shape), X), np.where(marked, np.nan, X), Y


def f1(X, Y, taught=300):
    lessons = Lessons.of(Features.of(X[:taught]), Y[:taught])
    return micro_f1(KernelModel().learn(lessons).predict(Features.of(X[300:])).decisions, Y[300:])


@pytest.mark.parametrize("taught", [40, 300])
@pytest.mark.parametrize(
    ("markers", "share"), [([-9999], 0.02), ([-9999], 0.2), ([-999, 9999], 0.04), ([1e20], 0.02)]
)
def test_a_marker_costs_little_more_than_a_missing_value(markers, share, taught):
    marked, missing, Y = task(markers, share)
    assert f1(marked, Y, taught) > f1(missing, Y, taught) - 0.03


def test_markers_in_named_fields():
    marked, missing, Y = task([-9999], 0.02)
    records = [dict(zip("abcdefgh", row, strict=True)) for row in marked.tolist()]
    learner = ActiveLearner(list("xyz"))
    learner.teach(range(300), Y[:300], X=records[:300])
    assert micro_f1(learner.predict(records[300:]), Y[300:]) > f1(missing, Y) - 0.03


def test_a_label_can_follow_a_marker():
    marked = task([-9999], 0.1)[0]
    assert f1(marked, marked[:, :2] == -9999) > 0.95


def test_long_tails_distant_clusters_and_ordinary_nines_are_measurements():
    rng = np.random.default_rng(0)
    counts = rng.lognormal(1, 1.5, 500).round()
    clusters = rng.normal(size=500) + 1000 * (rng.random(500) < 0.1)
    prices = rng.choice([499.0, 799, 999, 1299], 500)
    assert not find_markers(np.column_stack([counts, clusters, prices])).any()


def test_dense_and_sparse_rows_with_markers_are_scaled_alike():
    X = task([-9999], 0.05)[0][:100]
    X[:, :2] *= np.abs(X[:, :2]) > 1.5
    dense, sparse = (
        Scaler.fit(features, markers=True).transform(features).matrix().toarray()
        for features in (Features.of(X), Features.of(sp.csr_array(X)))
    )
    np.testing.assert_array_equal(dense, sparse)
    assert not dense[X[:, 0] == -9999, 6].any()
