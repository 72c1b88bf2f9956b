"""The statistics of importance sampling: weighted bounds, mixtures, directions and screening."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import directions, importance, mixtures, screening

weight_lists = st.lists(st.floats(1e-12, 10), min_size=1, max_size=30).map(np.array)
seeds = st.integers(0, 2**32)


def random_mixture(rng, dimensions):
    def component():
        axes, _ = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))
        return (mixtures.Component(1.0, rng.normal(size=dimensions), axes, rng.uniform(0.3, 2, dimensions)),)

    return mixtures.blend([(rng.uniform(0.1, 1), component()) for _ in range(3)])


@pytest.mark.parametrize("events", [0, 1, 7])
def test_equal_weights_give_the_exact_poisson_bounds(events):
    weights = np.full(events, 0.01)
    lower = stats.chi2.ppf(0.025, 2 * events) / 2 if events else 0
    upper = stats.chi2.ppf(0.975, 2 * events + 2) / 2
    assert importance.lower_bound(weights, 100, 0.975) == pytest.approx(lower * 1e-4)
    assert importance.upper_bound(weights, 100, 0.975, 0.01) == pytest.approx(upper * 1e-4)


@given(weight_lists)
def test_the_bounds_enclose_the_estimate(weights):
    lower = importance.lower_bound(weights, 1000, 0.975)
    upper = importance.upper_bound(weights, 1000, 0.975, weights.max())
    assert 0 < lower < weights.sum() / 1000 < upper


@given(weight_lists, st.floats(0, 1))
def test_tempering_reaches_the_effective_count_and_keeps_the_order(weights, share):
    evened = importance.tempered(weights, share * len(weights))
    assert importance.effective_count(evened) >= share * len(weights) - 1e-9
    assert evened.sum() == pytest.approx(1)
    assert (np.diff(evened[np.argsort(weights)]) >= 0).all()


def test_a_tail_level_follows_the_weights():
    assert importance.tail_level(np.array([1.0, 3.0, 2.0]), np.array([90.0, 1.0, 9.0]), 0.05) == 2


def test_the_unrepeated_share_is_that_of_the_noise_and_none_for_a_constant():
    signal, first_noise, second_noise = np.random.default_rng(0).normal(size=(3, 4000))
    assert importance.unrepeated_share(signal + first_noise, signal + second_noise) == pytest.approx(0.5, abs=0.05)
    assert importance.unrepeated_share(np.ones(9), np.ones(9)) is None


@given(seeds, st.integers(2, 5))
def test_weights_are_the_ratio_of_scipys_densities(seed, dimensions):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(rng, dimensions)
    points = mixtures.sample(mixture, 5, rng)
    density = sum(
        part.share * stats.multivariate_normal(part.mean, part.axes * part.deviations**2 @ part.axes.T).pdf(points)
        for part in mixture
    )
    assert mixtures.weights_of(points, mixture) == pytest.approx(stats.norm.pdf(points).prod(axis=1) / density)


@given(seeds)
def test_projecting_undoes_lifting(seed):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(rng, 2)
    plane, _ = np.linalg.qr(rng.normal(size=(5, 2)))
    points = rng.normal(size=(4, 5))
    lifted = mixtures.lift(mixture, plane)
    expected = mixtures.weights_of(points @ plane, mixture)
    assert mixtures.weights_of(points, lifted) == pytest.approx(expected)
    assert mixtures.weights_of(points @ plane, mixtures.project(lifted, plane)) == pytest.approx(expected)


def test_a_fit_keeps_a_region_that_has_almost_no_weight():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal((4, 0), 0.5, (200, 2)), rng.normal((-4, 0), 0.5, (6, 2))])
    fitted = mixtures.fit(points, np.where(points[:, 0] > 0, 1, 1e-9), rng)
    assert (mixtures.sample(fitted, 2000, rng)[:, 0] < -2).mean() > 0.05


def test_two_opposite_slopes_give_their_one_direction():
    rng = np.random.default_rng(0)
    slope = np.full(9, 1 / 3)
    points = rng.normal(size=(500, 9))
    [direction] = directions.steepest_directions(points, np.abs(points @ slope), rng).T
    assert abs(direction @ slope) > 0.98


def test_only_the_tail_with_the_events_is_found():
    points = 3 * np.random.default_rng(0).normal(size=(300, 4))
    [tail] = directions.eventful_tails(points, points[:, 2] < -4, tail_start=3)
    assert tail == pytest.approx([0, 0, -4.4, 0], abs=0.4)


@pytest.mark.parametrize("model", [lambda at: 1.0 * (at[:, 0] > 2), lambda at: 1.0 * (at[:, 0] < 2)])
def test_screening_adds_no_bias_even_if_its_model_is_backwards(model):
    rng = np.random.default_rng(0)
    mixture = mixtures.blend([(1, mixtures.isotropic(np.array([2.0, 0]))), (1, mixtures.isotropic(np.zeros(2)))])
    points, weights, _ = screening.pick(mixture, model, 8500, np.zeros((0, 2)), rng)
    assert len(points) == 8500
    assert np.mean(weights * (points[:, 0] > 2)) == pytest.approx(stats.norm.sf(2), rel=0.12)
