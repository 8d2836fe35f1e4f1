"""What is computed from a mixture, against the enumeration of every label set."""

from itertools import product

import numpy as np
import pytest
from scipy.special import entr, expit, softmax

from askwise.models.mixture import Mixture, entropy, mode, sampled_mode

SHAPES = [(1, 1), (4, 1), (3, 2), (1, 12), (30, 6), (5, 9), (2, 12)]  # components, labels


def random_mixture(components, labels, sharpness=3, rows=12):
    rng = np.random.default_rng([components, labels])
    weights = softmax(2 * rng.normal(size=(rows, components)), axis=1)
    return Mixture(weights, expit(sharpness * rng.normal(size=(rows, components, labels))))


def enumerated(mixture):
    sets = np.array(list(product([0, 1], repeat=mixture.means.shape[2])))
    means = mixture.means[:, :, None]
    within = np.where(sets, means, 1 - means).prod(axis=3)
    return sets, np.einsum("nk,nks->ns", mixture.weights, within)


@pytest.mark.parametrize("sharpness", [0.5, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_mode_is_the_likeliest_set(shape, sharpness):
    mixture = random_mixture(*shape, sharpness)
    sets, chances = enumerated(mixture)
    found, logs = mode(mixture)
    np.testing.assert_array_equal(found, sets[chances.argmax(axis=1)])
    np.testing.assert_allclose(np.exp(logs), chances.max(axis=1))


def test_the_mode_need_not_be_any_components_own():
    means = np.array([[[0.6, 0.01], [0.01, 0.6]]])
    found, logs = mode(Mixture(np.array([[0.5, 0.5]]), means))
    assert found.tolist() == [[False, False]]
    assert np.exp(logs[0]) == pytest.approx(0.4 * 0.99)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_the_entropy_is_a_lower_bound_that_becomes_exact(shape):
    mixture = random_mixture(*shape, rows=4)
    exact = entr(enumerated(mixture)[1]).sum(axis=1)
    np.testing.assert_allclose(entropy(mixture, 1, shape[0] * 2 ** shape[1]), exact, atol=1e-7)
    usual, hasty = entropy(mixture, 0.99), entropy(mixture, 0.99, steps=3)
    assert (hasty <= usual + 1e-9).all() and (usual <= exact + 1e-9).all()
    np.testing.assert_allclose(usual, exact, atol=0.03, rtol=0.05)


@pytest.mark.parametrize("labels", [50, 2000])
def test_very_many_doubtful_labels_have_their_full_entropy(labels):
    mixture = Mixture(np.ones((1, 1)), np.full((1, 1, labels), 0.5))
    assert entropy(mixture, 0.99)[0] == pytest.approx(labels * np.log(2))
    assert mode(mixture)[1][0] == pytest.approx(-labels * np.log(2))


def test_certain_labels_and_unused_components_stay_finite():
    mixture = Mixture(np.array([[1.0, 0.0]]), np.array([[[1.0, 0.0], [0.0, 1.0]]]))
    assert mode(mixture)[0].tolist() == [[True, False]]
    assert entropy(mixture, 1)[0] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_marginals_and_covariance(shape):
    mixture = random_mixture(*shape, rows=3)
    sets, chances = enumerated(mixture)
    np.testing.assert_allclose(mixture.marginals(), chances @ sets)
    for matrix, row in zip(mixture.covariance(), chances, strict=True):
        np.testing.assert_allclose(matrix, np.cov(sets.T, aweights=row, ddof=0), atol=1e-12)


def test_sampling_finds_a_clear_mode_for_each_row_on_its_own():
    mixture = random_mixture(5, 6, rows=60)
    sets, chances = enumerated(mixture)
    second, first = np.sort(chances, axis=1)[:, -2:].T
    clear, found = first - second > 0.05, sampled_mode(mixture, 4000, seed=0)
    assert clear.sum() > 30
    np.testing.assert_array_equal(found[clear], sets[chances.argmax(axis=1)][clear])
    backwards = Mixture(mixture.weights[:9:-1], mixture.means[:9:-1])
    np.testing.assert_array_equal(sampled_mode(backwards, 5, 0), sampled_mode(mixture, 5, 0)[:9:-1])
