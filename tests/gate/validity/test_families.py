"""A family's level comes from its checkpoints and tasks together, and neither difficulty nor luck earns it."""

import numpy as np
import pytest
from family_validity import EARNS_GATE, MUST_NOT_EARN_GATE, gate_rate
from scipy import stats

from simgate.gate.checks.evidence import check_family_simulator
from simgate.gate.validity.assessment import assess_task
from simgate.gate.validity.families import join_families
from simgate.gate.validity.records import SimRealPoint
from simgate.stats import within_tasks
from simgate.workspace.settings import CorrelationSettings, FamilySettings

RATES = {"a": 0.1, "b": 0.3, "c": 0.5, "d": 0.7, "e": 0.9}


def member(task, rates=RATES, trials=10):
    points = [
        SimRealPoint(policy=name, real=rate, sim=rate, real_trials=trials, sim_trials=100)
        for name, rate in rates.items()
    ]
    return assess_task(task, points, CorrelationSettings())


def joined(*members):
    return join_families(members, {"all": [validity.task for validity in members]}, CorrelationSettings())


@pytest.mark.parametrize("simulator", MUST_NOT_EARN_GATE)
def test_a_simulator_at_or_under_the_limit_earns_gate_at_most_one_time_in_twenty(simulator):
    runs = 200
    earned = gate_rate(MUST_NOT_EARN_GATE[simulator], checkpoints=5, tasks=50, trials=2, runs=runs)
    assert stats.binomtest(round(earned * runs), runs, 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize("simulator", EARNS_GATE)
def test_a_good_simulator_earns_gate_with_two_trials_of_five_checkpoints_on_fifty_tasks(simulator):
    assert gate_rate(EARNS_GATE[simulator], checkpoints=5, tasks=50, trials=2, runs=100) > 0.85


def test_the_correlation_is_the_partial_one_and_the_correction_undoes_the_noise_of_two_trials():
    rng = np.random.default_rng(0)
    sim = rng.uniform(0.2, 0.8, (40, 300))
    true_real = sim + rng.uniform(-0.2, 0.2, sim.shape)
    partial = stats.pearsonr((sim - sim.mean(axis=0)).ravel(), (true_real - true_real.mean(axis=0)).ravel()).statistic
    assert within_tasks.pearson(true_real, sim, np.zeros(sim.shape)) == pytest.approx(partial)

    real = rng.binomial(2, true_real) / 2
    noise = np.vectorize(within_tasks.sampling_variance)(real, 2)
    assert within_tasks.pearson(real, sim, noise) == pytest.approx(partial, abs=0.04)
    assert within_tasks.pearson(real, sim, np.zeros(sim.shape)) < 0.5


def test_repeating_the_checkpoints_means_over_many_tasks_does_not_narrow_the_bound():
    real = np.array([[0.1], [0.4], [0.3], [0.8], [0.7]])
    sim = np.array([[0.2], [0.3], [0.5], [0.7], [0.9]])
    difficulty = np.linspace(-0.1, 0.1, 50)
    on_one = within_tasks.lower_bound(real, sim, np.zeros((5, 1)), 5, 0.95)
    on_fifty = within_tasks.lower_bound(real + difficulty, sim + difficulty, np.zeros((5, 50)), 5, 0.95)
    fishers = stats.pearsonr(real[:, 0], sim[:, 0], alternative="greater").confidence_interval(0.95).low
    assert on_fifty == pytest.approx(on_one, abs=1e-6)
    assert on_one == pytest.approx(fishers, abs=0.1)


def test_every_member_has_the_level_of_its_family_even_one_that_was_not_tried():
    validity = joined(member("lift"), member("push"), member("pour", {}))
    assert [task.level for task in validity.tasks] == ["gate"] * 3
    check = check_family_simulator(validity.of_family("all"), FamilySettings(tasks="*"))
    assert (check.name, check.status) == ("simulator", "pass")
    assert "not compared on pour" in check.reason


def test_trials_of_under_half_of_the_tasks_give_no_level():
    family = joined(member("lift"), member("push", {}), member("pour", {})).of_family("all")
    assert (family.level, family.pearson) == ("unknown", None)
    assert "1 of the 3 tasks, and needs 2" in family.left_out["a"]
    assert "150 real trials" in check_family_simulator(family, FamilySettings(tasks="*")).reason


def test_a_further_checkpoint_tried_on_chosen_tasks_takes_no_task_out_of_the_comparison():
    family = joined(member("lift", RATES | {"f": 1.0}), member("push")).of_family("all")
    assert (family.n, family.uncompared_tasks) == (5, [])
    assert family.left_out == {"f": "it lacks trials or episodes of push"}


def test_near_copies_of_two_checkpoints_count_as_two():
    copies = {"a": 0.2, "b": 0.21, "c": 0.22, "d": 0.9, "e": 0.91}
    family = joined(member("lift", copies), member("push", copies)).of_family("all")
    assert (family.n, family.distinct, family.level) == (5, 2, "unknown")


def test_without_families_the_stored_file_has_no_new_key():
    stored = join_families([member("lift")], {}, CorrelationSettings()).model_dump_json()
    assert "famil" not in stored
