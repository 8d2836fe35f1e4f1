import numpy as np
import pytest

from askwise.evaluation.curves import Ranking, rank_methods, share_at_least
from askwise.evaluation.plots import critical_differences

# Table 12 of Cherman et al. with N_ini = 1: ranking loss of random, score avg and score dev.
LOSSES = np.array(
    [
        [10, 17, 14, 12, 6, 15, 9, 5, 15, 3, 5, 14, 6],
        [16, 15, 14, 13, 6, 13, 9, 6, 12, 16, 9, 11, 7],
        [9, 15, 13, 11, 3, 13, 9, 4, 12, 16, 4, 11, 7],
    ]
).T


def test_ranks_and_shares_are_those_printed_under_the_papers_table():
    ranking = rank_methods(-LOSSES)
    assert ranking.average_ranks.round(1).tolist() == [2.2, 2.3, 1.5]
    shares = [share_at_least(-column, -LOSSES[:, 0]) for column in LOSSES.T]
    assert np.round(shares, 2).tolist() == [1, 0.54, 0.85]


@pytest.mark.parametrize(("methods", "q"), [(2, 1.960), (3, 2.343), (5, 2.728), (10, 3.164)])
def test_the_critical_difference_follows_nemenyis_quantiles(methods, q):
    ranking = rank_methods(np.random.default_rng(0).random((13, methods)))
    expected = q * np.sqrt(methods * (methods + 1) / (6 * 13))
    assert ranking.critical_difference == pytest.approx(expected, abs=1e-3)


def test_friedmans_test_with_a_clear_order_two_methods_and_nothing_but_ties():
    assert rank_methods(np.tile([3.0, 2, 1], (6, 1))).p_value == pytest.approx(np.exp(-6))
    assert rank_methods(np.tile([2.0, 1], (6, 1))).p_value == pytest.approx(2 / 2**6)
    assert rank_methods(np.ones((6, 3))).p_value == 1
    assert rank_methods(np.ones((6, 1))).groups() == []


def test_bars_join_what_cannot_be_told_apart():
    ranks = np.array([2.6, 1.0, 4.5, 1.9])
    assert Ranking(ranks, 0.01, 1.0).groups() == [[1, 3], [3, 0]]
    assert Ranking(ranks, 0.2, 1.0).groups() == [[1, 3, 0, 2]]
    (axes,) = critical_differences({"t": Ranking(ranks, 0.01, 1.0)}, "abcd").axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names == ["b (1.00)", "d (1.90)", "a (2.60)", "c (4.50)"]
    bars = [line.get_xdata() for line in axes.lines[:2]]
    assert np.allclose(bars, [[1, 1.9], [1.9, 2.6]], atol=0.05)
