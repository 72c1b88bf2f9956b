"""What stands beside the correlations, and the ranking of gaps."""

import numpy as np
import pytest
from made_evidence import episodes, evidence, robot_fit, trials
from scipy import stats
from support import scenario, specs, write_files

from simgate.fleet.records import FAILURES, INCIDENTS
from simgate.gate.validity.assessment import assess, pool
from simgate.gate.validity.gaps import GapEvidence, with_gaps
from simgate.gate.validity.records import SimRealPoint
from simgate.scenarios.schema import Reproduction
from simgate.stats import correlation, uncertainty
from simgate.workspace.settings import CorrelationSettings, GateSettings


def assessed(real, sim, trials=20):
    counts = {"real_trials": trials, "sim_trials": trials and 100}
    return assess(
        "t",
        [SimRealPoint(policy=f"p{i}", real=r, sim=s, **counts) for i, (r, s) in enumerate(zip(real, sim, strict=True))],
        CorrelationSettings(),
    )


@pytest.mark.parametrize(
    ("sim", "cost", "says"),
    [
        ([0.1, 0.5, 0.9], 0, "is the best in the trials too"),
        ([0.1, 0.9, 0.5], 0.2, "costs 20 points"),
        ([1, 1, 1], 0.7, "cannot tell"),
    ],
)
def test_the_wrong_pick_has_its_cost_and_a_tie_is_its_worst_member(sim, cost, says):
    pick = assessed([0.2, 0.7, 0.9], sim).pick
    assert pick.cost == pytest.approx(cost) and says in pick.reason


def test_leaving_each_out_shows_a_level_that_rests_on_one_checkpoint():
    real, sim = np.array([0.1, 0.9, 0.93, 0.91, 0.96, 0.99]), np.array([0.1, 0.92, 0.93, 0.97, 0.96, 0.99])
    found = assessed(real, sim)
    expected = [stats.pearsonr(np.delete(real, i), np.delete(sim, i)).statistic for i in range(6)]
    assert [one.pearson for one in found.without] == pytest.approx(expected)
    assert found.level == "gate" and found.rests_on[0] == "p0"


def test_checkpoints_that_are_all_at_an_end_prove_nothing():
    ends = assessed([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1])
    assert (ends.pearson, ends.level) == (pytest.approx(1), "unknown") and "count as one" in ends.reason
    real, sim = [0, 0.3, 0.45, 0.5, 1], [0, 0.7, 0.2, 0.75, 1]
    assert assessed(real + [0, 1] * 5, sim + [0, 1] * 5).level == assessed(real, sim).level == "smoke-test"


def test_pooling_tasks_makes_no_correlation_out_of_their_difficulty():
    rng = np.random.default_rng(0)
    tasks = [(level + rng.normal(0, 0.03, 8), level + rng.normal(0, 0.03, 8)) for level in (0.2, 0.5, 0.8)]
    real, sim = np.hstack(tasks)
    dummies = np.repeat(np.eye(3), 8, axis=0)
    partial = stats.pearsonr(*(side - dummies @ np.linalg.lstsq(dummies, side)[0] for side in (real, sim))).statistic
    pooled = pool([assessed(*task) for task in tasks]).pooled
    assert stats.pearsonr(real, sim).statistic > 0.95 and pooled.pearson == pytest.approx(partial)
    assert pooled.pearson_lower < 0.2 and (pooled.tasks, pooled.n) == (3, 24)


def test_wilsons_interval_is_scipys():
    for events, count in ((0, 5), (7, 20), (60, 60)):
        expected = stats.binomtest(events, count).proportion_ci(method="wilson")
        assert uncertainty.wilson(np.array(events / count), np.array(count)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("sim", [[0.2, 0.5, 0.6, 0.8, 0.95], [0.5, 0.9, 0.3, 0.99, 0.7], [0.95, 0.8, 0.6, 0.5, 0.2]])
def test_the_intervals_of_the_gap_and_mmrv_cover_the_truth(sim, monkeypatch):
    monkeypatch.setattr(uncertainty, "_DRAWS", 200)
    real, sim, rng = np.array([0.2, 0.5, 0.6, 0.8, 0.95]), np.array(sim), np.random.default_rng(0)
    truths, covered = (np.mean(sim - real), correlation.mmrv(real, sim)), np.zeros(2)
    for _ in range(150):
        seen = (rng.binomial(20, real) / 20, np.full(5, 20), (rng.random((100, 1)) < sim).mean(axis=0), np.full(5, 100))
        found = (uncertainty.gap_interval(*seen), uncertainty.mmrv_interval(*seen))
        covered += [low <= truth <= high for truth, (low, high) in zip(truths, found, strict=True)]
    assert all(stats.binomtest(int(count), 150, 0.95, "less").pvalue > 0.01 for count in covered), covered


def test_the_intervals_narrow_with_the_trials_and_need_their_counts():
    few, many, none = (assessed([0.2, 0.7, 0.9], [0.3, 0.9, 0.6], trials) for trials in (10, 1000, None))
    assert all(np.ptp(getattr(many, name)) < np.ptp(getattr(few, name)) for name in ("gap_interval", "mmrv_interval"))
    assert none.gap_interval is None and "counts" in none.undefined["mmrv_interval"]
    assert [(one.sim, one.real, one.trials) for one in assessed([0.2, 0.7, 0.9], [0.3, 0.9, 1.0]).calibration] == [
        pytest.approx(one) for one in ((0.3, 0.2, 20), (0.95, 0.8, 40))
    ]


def test_a_table_of_scores_is_compared_under_its_own_name(simgate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(
        tmp_path,
        {"t.csv": "task,policy,real_iou,sim_iou\n" + "".join(f"t,p{i},0.{i + 1},0.{i + 3}\n" for i in range(5))},
    )
    answer = simgate("correlate", "t.csv", "--plot", "t.png")
    assert (answer["tasks"][0]["measure"], answer["tasks"][0]["level"]) == ("iou", "gate")
    assert "success" not in answer.err + str(answer.json) and (tmp_path / "t.png").stat().st_size > 10_000


LIBRARY = [
    scenario(name="nominal", mirrors="nominal"),
    scenario({"payload": {"mass_kg": 1}}, "heavy", mirrors="heavy"),
    scenario({"friction": {"coefficient": 0.2}}, "oily", mirrors="oily"),
]


def gaps(failures, told=None, robots=(), incidents=(), cause=None):
    """Of a checkpoint that never fails in the simulator, and fails so many of 60 trials in each stratum."""
    sim = [row for name in ("heavy", "oily") for row in episodes("new", name, 100, use="correlation")]
    real = [row for one, lost in zip(LIBRARY, failures, strict=True) for row in trials("new", 60 - lost, lost, one.id)]
    found = evidence(sim=sim, real=real, library=LIBRARY, trusted=False)
    suite, modes = found.suite, [{"id": row["id"], **told} for row in real if told and not row["success"]]
    if cause:
        seen = Reproduction(checkpoint="new", cause=cause, episodes=9, reproduced=9, nominal=0)
        made = suite.entries[0].model_copy(
            update={"scenario": scenario(reproduction=seen), "confirmed": tuple(one["id"] for one in incidents)}
        )
        suite = suite.model_copy(update={"entries": (*suite.entries, made)})
    table = found.episodes.with_columns(progress=1.0)
    sources = GapEvidence(
        suite, table, found.trials, FAILURES.of(modes), INCIDENTS.of(incidents), robots, GateSettings(), specs()
    )
    return with_gaps(found.validity, sources).tasks[0].gaps


def late(delay_s, explained=0.999):
    fit = robot_fit(delay_s)
    ideal = {
        "explained": explained,
        "gain": fit.joints[0].gain.model_copy(update={"value": 1, "low": 0.99, "high": 1.01}),
    }
    return fit.model_copy(update={"joints": (fit.joints[0].model_copy(update=ideal),)})


DROPOUTS = [{"id": f"inc-{i}", "mode": "sensor_dropout", "category": "sensing"} for i in range(6)]


@pytest.mark.parametrize(
    ("failures", "clues", "first"),
    [
        ((0, 30, 0), {}, "modelling"),
        ((0, 30, 0), {"told": {"mode": "grip_loss", "category": "physics"}}, "modelling"),
        ((0, 0, 30), {"robots": [late(0.04)]}, "physics"),
        ((20, 20, 20), {"robots": [late(0.15)]}, "timing"),
        ((20, 20, 20), {"told": {"mode": "misperception", "category": "appearance"}}, "appearance"),
        ((20, 20, 20), {"incidents": DROPOUTS}, "sensing"),
        ((20, 20, 20), {"incidents": DROPOUTS, "cause": "backlash on arm"}, "actuation"),
        ((20, 20, 20), {"incidents": DROPOUTS, "cause": "no fault"}, None),
        ((0, 30, 30), {}, None),
        ((20, 20, 20), {}, None),
        ((20, 20, 20), {"told": {"mode": "grip_loss", "category": "physics"}}, None),
        ((20, 20, 20), {"robots": [late(0.15, explained=0.9)]}, None),
        ((1, 0, 1), {"robots": [late(0.15)]}, None),
    ],
)
def test_each_kind_of_clue_points_at_its_gap_or_the_data_cannot_tell(failures, clues, first):
    found = gaps(failures, **clues)
    assert found.first == first and ("cannot tell" in found.reason) == (first is None)
