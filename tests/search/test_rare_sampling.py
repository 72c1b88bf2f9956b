"""The sampler of `simgate risk`, on failures whose probability is known, and the space that it draws from."""

import numpy as np
import pytest
from scipy import stats

from simgate.scenarios.draws import draw_episodes
from simgate.search.rare.sampling import Results, sample_failures
from simgate.search.rare.space import ScenarioSpace
from tests.support.episodes import scenario

LEVEL = stats.norm.isf(5e-5)


def sample(simulate, dimensions=2, budget=2000, seed=0):
    """Run the sampler on `simulate(points, rng)`, which returns the failures, the guide and perhaps the errors."""
    rng = np.random.default_rng(seed)

    def run(points):
        failed, guide, *errors = simulate(points, rng)
        return Results(failed, errors[0] if errors else np.zeros_like(failed), guide)

    sampled = sample_failures(run, dimensions, budget, rng)
    assert len(sampled.results.failed) == budget
    return sampled


def two_ways(points, rng):
    return np.abs(points[:, 0]) > LEVEL, np.abs(points[:, 0])


def second_way_unseen(points, rng):
    return points[:, :2].max(axis=1) > LEVEL, points[:, 0]


def no_guide(points, rng):
    return np.abs(points[:, 0]) > LEVEL, np.full(len(points), np.nan)


@pytest.mark.parametrize(("simulate", "sudden_share"), [(two_ways, 0), (second_way_unseen, 0.5), (no_guide, 1)])
def test_both_ways_to_fail_are_counted(simulate, sudden_share):
    sampled = sample(simulate, dimensions=4)
    assert sampled.fallback is None
    assert sampled.probability == pytest.approx(1e-4, rel=0.25)
    assert 5e-5 < sampled.lower < 1e-4 < sampled.upper < 2e-4
    assert sampled.sudden_share == pytest.approx(sudden_share, abs=0.15)


@pytest.mark.slow
def test_the_interval_covers_two_ways_to_fail_with_a_twentieth_of_the_episodes():
    repeats = [sample(two_ways, seed=seed) for seed in range(30)]
    assert sum(sampled.lower <= 1e-4 <= sampled.upper for sampled in repeats) >= 27
    assert np.mean([(sampled.probability - 1e-4) ** 2 for sampled in repeats]) < 1e-4 / (20 * 2000)


@pytest.mark.slow
def test_a_guided_way_does_not_crowd_out_a_sudden_one_that_needs_two_values():
    level = stats.norm.isf(np.sqrt(5e-5))

    def simulate(points, rng):
        is_over_cliff = (points[:, 1] > level) & (points[:, 2] < -level)
        guide = np.where(is_over_cliff, 10.0, points[:, 0])
        return guide > LEVEL, guide

    repeats = [sample(simulate, dimensions=6, seed=seed) for seed in range(12)]
    assert sum(sampled.lower <= 1e-4 <= sampled.upper for sampled in repeats) >= 11


def test_a_useless_guide_does_not_widen_the_interval():
    sampled = sample(lambda points, rng: (points[:, 0] > LEVEL, -points[:, 0]))
    assert sampled.lower < 5e-5 < sampled.upper < 1e-4


def test_failures_that_only_the_seed_decides_are_sampled_plainly():
    def simulate(points, rng):
        noise = rng.normal(size=len(points))
        return noise > stats.norm.isf(0.01), noise

    sampled = sample(simulate)
    assert sampled.fallback
    assert sampled.seed_share > 0.7
    assert sampled.lower < 0.01 < sampled.upper
    assert len(sampled.plain.indices) > 700


def test_where_the_seed_decides_most_the_upper_end_is_the_plain_one():
    def simulate(points, rng):
        return points[:, 0] > LEVEL, rng.normal(size=len(points))

    sampled = sample(simulate)
    assert sampled.probability == pytest.approx(5e-5, rel=0.3)
    assert sampled.upper > 0.01


@pytest.mark.parametrize(
    ("dimensions", "budget", "rate", "reason"),
    [(0, 600, 0.02, "draws no value"), (2, 499, 0.02, "at least 500"), (2, 600, 0.3, "not rare"), (2, 1, 1, "500")],
)
def test_plain_sampling_gets_the_whole_budget_where_nothing_can_be_gained(dimensions, budget, rate, reason):
    sampled = sample(lambda points, rng: (rng.random(len(points)) < rate, np.zeros(len(points))), dimensions, budget)
    assert reason in sampled.fallback
    assert len(sampled.plain.indices) == budget
    assert sampled.probability == sampled.results.failed.mean()


def test_no_failure_gives_no_probability_and_an_upper_bound():
    sampled = sample(lambda points, rng: (np.zeros(len(points), dtype=bool), points[:, 0]))
    assert (sampled.probability, sampled.lower) == (None, 0)
    assert sampled.upper == pytest.approx(3.69 / len(sampled.plain.indices), rel=0.01)


def test_errors_count_for_the_upper_end_alone():
    def simulate(points, rng):
        return points[:, 0] > LEVEL, points[:, 0], points[:, 1] > stats.norm.isf(1e-3)

    sampled = sample(simulate)
    assert sampled.lower < 5e-5
    assert sampled.probability < 1e-4
    assert 1e-3 < sampled.upper < 2e-3


def test_standard_normal_points_give_the_distribution_that_the_gate_draws():
    faults = {
        "payload": {"mass_kg": {"log_uniform": [0.1, 1]}},
        "command_latency": {"seconds": {"choice": [0, 0.05, 0.1]}},
        "push": {"force_n": {"normal": {"mean": 2, "std": 2, "low": 0, "high": 9}}, "heading_rad": 1},
        "part_shape": {"shape": ["sphere", "cylinder"]},
    }
    mixed = scenario(faults)
    space = ScenarioSpace(mixed)
    assert space.dimensions == 4
    points = np.random.default_rng(0).normal(size=(1500, 4))
    ours = [space.draw_at(point, 0).faults for point in points]
    gates = [draw.faults for draw in draw_episodes(mixed, "any", 1500)]
    for index, fault in enumerate(gates[0]):
        for key in fault.values:
            samples = [[faults[index].values[key] for faults in draws] for draws in (ours, gates)]
            assert stats.ks_2samp(*samples).pvalue > 0.001
        share = np.mean([faults[index].option == fault.option for faults in ours])
        assert share == pytest.approx(0.5 if fault.option else 1, abs=0.05)
    assert space.draw_at([40.0] * 4, 0).faults[0].values["seconds"] == 0.1
