import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from askwise.evaluation.curves import Curve, estimate, verdict
from askwise.evaluation.measures import micro_f1
from askwise.evaluation.plots import learning_curves, picture, save
from askwise.service.errors import InputError


def curve_ending_at(scores, name="curve"):
    return Curve.of(name, [[(5, 0.1), (10, score)] for score in scores])


def test_micro_f1_agrees_with_scikit_learn_on_the_judged_cells():
    rng = np.random.default_rng(0)
    truth, predicted = rng.integers(2, size=(2, 40, 5))
    assert micro_f1(truth, predicted) == pytest.approx(f1_score(truth, predicted, average="micro"))
    judged = rng.random(truth.shape) < 0.7
    expected = f1_score(truth[judged], predicted[judged])
    assert micro_f1(np.where(judged, truth, np.nan), predicted) == pytest.approx(expected)
    assert micro_f1(truth * 0, predicted * 0) == 0


def test_the_interval_is_students():
    samples = np.random.default_rng(0).normal(size=(5, 3))
    _, low, high = estimate(samples)
    assert np.allclose([low, high], stats.ttest_1samp(samples, 0).confidence_interval(0.95))
    assert np.isnan(estimate(samples[:1]).low).all()


def test_a_curve_spans_only_what_every_run_reached():
    curve = Curve.of("c", [[(1, 0.1), (2, 0.2), (2, 0.2), (6, 0.6)], [(2, 0.4), (4, 0.8)]])
    assert curve.answers.tolist() == [2, 4]
    assert np.allclose(curve.scores, [[0.2, 0.4], [0.4, 0.8]])


@pytest.mark.parametrize(
    ("gains", "finding"),
    [
        ([0.02, 0.021, 0.019], "choosing did better (+0.020"),
        ([-0.02, -0.021, -0.019], "choosing did worse (-0.020"),
        ([0.08, -0.03, 0.01], "no clear difference (+0.020"),
        ([0, 0, 0], "no clear difference (+0.000"),
    ],
)
def test_the_verdict_follows_the_paired_interval(gains, finding):
    random = np.array([0.3, 0.5, 0.7])
    assert finding in verdict(curve_ending_at(random + gains), curve_ending_at(random))


def test_the_picture_has_a_mean_and_a_band_for_each_curve(tmp_path):
    name = r"$\nonsense$ 表"
    curves, baseline = [curve_ending_at([0.5, 0.7], name)], curve_ending_at([0.3, 0.5], "random")
    figure = learning_curves(curves, name, "F1", baseline)
    (axes,) = figure.axes
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([0.6, 0.4])
    assert len(axes.collections) == 2
    assert [text.get_text() for text in axes.get_legend().texts] == [name, "random"]
    save(figure, picture(tmp_path / "curves.svg"))
    assert "<svg" in (tmp_path / "curves.svg").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="there is no folder"):
        save(figure, picture(tmp_path / "gone" / "curves.svg"))
