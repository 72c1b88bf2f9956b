"""Two runs of the same episodes are told apart as exact, close, or different."""

from dataclasses import replace

import pytest

from simgate.conformance.bench import bench_checkpoint, bench_workspace
from simgate.conformance.repeats import BENCH_FAULTS, compare_runs
from simgate.engines.catalogue import open_env
from simgate.policies.kinds import load_policy
from simgate.tasks.registry import tasks_of
from tests.support.episodes import play


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    workspace = bench_workspace(tmp_path_factory.mktemp("bench"), "mujoco", python=None)
    policy = load_policy(bench_checkpoint(workspace).policy_spec(workspace))
    envs = open_env(tasks_of(workspace)["bench"].source, "mujoco", 2)
    return play(envs, policy, BENCH_FAULTS, count=2, detail="all", takes_instruction=True)


def with_crate_moved(outcome, distance_m, from_tick):
    places = outcome.trace["crate"].copy()
    places[from_tick:] += distance_m
    return replace(outcome, trace=outcome.trace | {"crate": places})


@pytest.mark.parametrize(
    ("distance_m", "from_tick", "level", "other_starts"),
    [(0, 0, "exact", 0), (1e-9, 0, "tolerance", 0), (0.02, 5, "statistical", 0), (0.02, 0, "statistical", 1)],
)
def test_the_level_follows_the_greatest_difference(outcomes, distance_m, from_tick, level, other_starts):
    rerun = [outcomes[0], with_crate_moved(outcomes[1], distance_m, from_tick)]
    agreement = compare_runs(outcomes, rerun, ["angle", "crate"])
    assert (agreement.level, agreement.other_starts) == (level, other_starts)
    assert agreement.greatest_difference == pytest.approx(distance_m, rel=1e-3)


def test_another_ending_is_beyond_the_tolerance(outcomes):
    rerun = [replace(outcome, success=False) for outcome in outcomes]
    assert compare_runs(outcomes, rerun, ["crate"]).level == "statistical"


def test_the_benchs_seeds_differ_enough_to_show_a_mix_up(outcomes):
    assert compare_runs(outcomes, outcomes[::-1], ["crate"]).beyond_tolerance == 2
