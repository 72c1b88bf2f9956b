"""A task's own parameters and metrics: measuring them, gating on them, and comparing checkpoints by them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_ledger import commit
from made_pole import TASK, Team, blocking, reason, rows
from made_sled import BINDING, CODE, cruise_control, write_sled
from scipy import stats
from support import UNILLUSTRATED, own_envs, play, record, steady, write_files

from simgate.gate.metric_tests import judge_metric
from simgate.scenarios.schema import MetricAccept
from simgate.scenarios.suite import MetricCriterion
from simgate.stats.means import paired_interval

G = 9.81


def measured(workspace, metrics, policy, **parameters):
    write_sled(workspace.root, metrics=metrics)
    return play(own_envs("sled"), policy, count=1, parameters=parameters)[0].metrics


def test_ready_made_metrics_agree_with_mechanics(workspace):
    wide = {"range": [0, 1000]}
    metrics = {
        "x_m": wide | {"better": "higher", "reduce": "last"},
        "mechanical_energy": wide,
        "mechanical_power": wide,
        "peak_torque": wide,
        "tracking_error": wide | {"actual": "speed", "target": "command"},
    }
    values = measured(workspace, metrics, steady(12), speed_m_s=0)
    distance_m = (12 - G) / 2 / 2
    assert values["x_m"] == pytest.approx(distance_m, rel=0.03)
    assert values["mechanical_energy"] == pytest.approx(12 * values["x_m"], rel=0.02)
    assert values["mechanical_power"] == pytest.approx(values["mechanical_energy"])
    assert values["peak_torque"] == pytest.approx(12)
    assert values["tracking_error"] == pytest.approx(values["x_m"], rel=0.06)


def test_foot_slip_is_the_speed_of_what_touches_the_ground(workspace):
    write_sled(workspace.root, metrics={"slid_m": {"use": "foot_slip", "feet": "runner", "range": [0, 9]}})
    signals = record(own_envs("sled"), steady(12), count=1)
    touches = signals["true.on_floor"][:, 0, 0]  # A box that slides in MuJoCo skips over the floor.
    assert 10 < touches.sum() < 26
    assert signals["@metric.slid_m"][:, 0] == pytest.approx(signals["true.speed"][:, 0, 0] * touches, abs=0.02)


def test_jerk_is_that_of_a_known_motion(workspace):
    model = """<mujoco><worldbody><body><joint type="slide" axis="1 0 0"/><geom size="0.1" mass="2"/></body></worldbody>
        <actuator><motor joint="rail"/></actuator></mujoco>""".replace("<joint", '<joint name="rail"')
    code = """
        class Sled:
            def __init__(self, model, data, rng):
                self.data = data
            def observe(self):
                return {"time": [self.data.time]}
            def act(self, action):
                self.data.ctrl = action
            def success(self):
                return False
    """
    write_sled(workspace.root, code=code, objects={}, parameters={}, metrics={"jerk": {"range": [0, 9]}})
    write_files(workspace.root, {"tasks/sled/sled.xml": model})
    [outcome] = play(own_envs("sled"), lambda seen: 6 * seen["time"], count=1)
    assert outcome.metrics["jerk"] == pytest.approx(3 * (24 / 25) ** 0.5)  # The first tick has none.


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("mean", 13), ("max", 25), ("min", 1), ("sum", 325), ("integral", 13), ("last", 25), ("rms", 221**0.5)],
)
def test_each_reduction_is_over_the_ticks_after_the_reset(workspace, reduce, expected):
    code = CODE.replace('"x_m": self.data.qpos[0]', '"tick": round(self.data.time / 0.04)')
    write_sled(workspace.root, code=code, metrics={"tick": {"range": [0, 999], "better": "lower", "reduce": reduce}})
    outcomes = play(own_envs("sled", 2), steady(0), count=3)
    assert [outcome.metrics["tick"] for outcome in outcomes] == pytest.approx([expected] * 3)


def test_a_gymnasium_task_gets_its_parameters_as_options_and_its_metrics_from_signals(workspace):
    metrics = {"lean": {"signal": "state.2", "reduce": "min", "range": [-1, 1], "better": "lower"}}
    parameters = {name: {"default": 0.0, "range": [-0.1, 0.1]} for name in ("low", "high")}
    write_files(workspace.root, {"tasks/pole.yaml": TASK | {"metrics": metrics, "parameters": parameters}})
    keys = {"parameters": {"low": 0.08, "high": 0.08}, "time_limit_s": 0.02}
    [outcome] = play(own_envs("pole"), steady(0), count=1, **keys)
    assert outcome.metrics["lean"] == pytest.approx(0.08 + 0.02 * 0.08)


def test_a_metric_that_the_task_never_gives_is_an_error_and_not_zero(workspace):
    write_files(workspace.root, {"tasks/pole.yaml": TASK | {"metrics": {"wear": {"range": [0, 1], "better": "lower"}}}})
    assert "never gave info.wear" in play(own_envs("pole"), steady(0), count=1)[0].error


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"metrics": {"lag": {"range": [0, 1]}}}, "say which is better"),
        ({"metrics": {"lag": {"range": [1, 1], "better": "lower"}}}, "takes [low, high]"),
        ({"metrics": {"lagg": {"range": [0, 1], "better": "lower"}}}, "metrics() must return it"),
        ({"metrics": {"foot_slip": {"range": [0, 1]}}}, "needs `feet`"),
        ({"metrics": {"a": {"range": [0, 1], "use": "jerks"}}}, "jerk"),
        ({"metrics": {"success": {"range": [0, 1]}}}, "has a column 'success'"),
        ({"parameters": {"speed_m_s": {"default": 3, "range": [0, 2]}}}, "3 is outside 0 to 2"),
        ({"code": CODE.replace("rng, parameters)", "rng)")}, "must take the keyword `parameters`"),
        ({"code": CODE.replace("abs(self.data.qvel[0]", "abs(float('nan')")}, "one finite number"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused_with_its_cause(workspace, simgate, keys, said):
    write_sled(workspace.root, **keys)
    assert said in simgate("tasks", "sled")["error"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"parameters": {"speed": 1}}, "speed_m_s"),
        ({"parameters": {"speed_m_s": {"uniform": [1, 3]}}}, "3 is outside 0 to 2"),
        ({"accept": {"metrics": {"lags": {"at_most": 0.1}}}}, "has no such metric"),
        ({"accept": {"metrics": {"lag": {"at_most": 0.6}}}}, "tests nothing"),
        ({"accept": {"metrics": {"lag": {}}}}, "give it `at_most`"),
    ],
)
def test_a_scenario_that_misuses_them_is_refused_with_its_line(workspace, simgate, keys, said):
    write_sled(workspace.root)
    write_files(workspace.root, {"scenarios/a.yaml": {"id": "a", "task": "sled", **keys}})
    error = simgate("scenarios", "check")["error"]
    assert said in error and "a.yaml:" in error


def judged(ours, theirs=None, better="lower", **accept):
    metric = MetricCriterion(name="m", unit="", better=better, low=1, high=3, accept=MetricAccept(**accept))
    return {test.demand: test.status for test in judge_metric(metric, ours, theirs, 0.95, 0.95)}


@pytest.mark.parametrize("rare", [0.02, 0.3])
def test_a_mean_on_the_threshold_passes_or_holds_at_most_one_time_in_twenty(rare):
    rng = np.random.default_rng(0)
    samples = 1 + 2.0 * (rng.random((120, 150)) < rare)
    statuses = [judged(values, at_most=1 + 2 * rare)["at_most"] for values in samples]
    assert max(statuses.count("pass"), statuses.count("hold")) <= 6


@pytest.mark.parametrize(
    ("ours", "theirs", "keys", "status"),
    [
        (1.2, None, {"at_most": 1.5}, "pass"),
        (1.8, None, {"at_most": 1.5}, "hold"),
        (1.8, None, {"at_least": 1.5}, "pass"),
        (1.2, None, {"at_least": 1.5}, "hold"),
        (2.0, 2.0, {"worse_by_at_most": 0.2}, "pass"),
        (2.5, 2.0, {"worse_by_at_most": 0.2}, "hold"),
        (2.5, 2.0, {"worse_by_at_most": 0.2, "better": "higher"}, "pass"),
        (1.5, 2.0, {"worse_by_at_most": 0.2, "better": "higher"}, "hold"),
    ],
)
def test_each_demand_is_judged_on_its_own_side_and_an_unknown_value_decides_nothing(ours, theirs, keys, status):
    ours, theirs = np.full(80, ours), theirs and np.full(80, theirs)
    assert list(judged(ours, theirs, **keys).values()) == [status]
    ours[::2] = np.nan
    assert list(judged(ours, theirs, **keys).values()) == ["insufficient"]


def test_one_value_beyond_the_range_rules_out_a_pass():
    assert judged(np.array([1.1] * 500 + [3.0]), at_most=1.5) == {"at_most": "pass"}
    assert judged(np.array([1.1] * 500 + [3.1]), at_most=1.5) == {"at_most": "insufficient"}


@given(st.integers(0, 1000), st.integers(2, 30))
def test_the_paired_interval_is_scipys(seed, count):
    a, b = np.random.default_rng(seed).normal(size=(2, count))
    assert paired_interval(a, b, 0.9) == pytest.approx(tuple(stats.ttest_rel(b, a).confidence_interval(0.9)))


FLAT = {"id": "flat", "task": "sled", "mirrors": "nominal", "parameters": {"speed_m_s": {"uniform": [0.5, 0.55]}}}
LAGS_LITTLE = FLAT | {"accept": {"metrics": {"lag": {"at_most": 0.26}}}}


@pytest.fixture
def sleds(workspace, simgate):
    """`firm` lags by about 0.2 m/s and `soft` by 0.33. Both succeed."""
    team = Team(workspace.root, simgate)
    write_sled(team.root)
    team.write({**cruise_control("firm", 50), **cruise_control("soft", 30), "scenarios/flat.yaml": LAGS_LITTLE})
    team.set(gate__probes__episodes=0, suite__correlation_episodes=2, rollout__workers=1, **UNILLUSTRATED)
    return team


def test_compare_and_the_table_of_episodes_show_each_metric(sleds, simgate):
    differences = {row["measure"]: row for row in simgate("compare", "firm", "soft", "--episodes", 6)["differences"]}
    lag = differences["lag"]
    assert (lag["a"], lag["b"]) == pytest.approx((G / 50, G / 30), abs=0.02)
    assert 0 < lag["lower"] <= lag["b"] - lag["a"] <= lag["upper"] and lag["winner"] == "a"
    assert differences["success"]["lower"] < 0 < differences["success"]["upper"]
    for name, read in (("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)):
        answer = simgate("rollout", "--checkpoint", "soft", "--episodes", 4, "--out", name)
        table = read(sleds.root / name)
        assert table["scenario"].to_list() == ["flat"] * 4 and table["success"].all()
        assert table["lag"].mean() == pytest.approx(answer["scenarios"][0]["metrics"]["lag"])
        assert table["parameters.speed_m_s"].is_between(0.5, 0.55, closed="none").all()


def test_a_parameter_can_be_swept(sleds, simgate):
    answer = simgate("sweep", "speed_m_s=0:0.6", "--checkpoint", "firm", "--steps", 2, "--episodes", 2)
    assert [(point["at"], point["success"]["events"]) for point in answer["points"]] == [([0], 0), ([0.6], 2)]


@pytest.mark.parametrize(
    ("edited", "said"),
    [
        (FLAT, "at_most of the metric lag went from 0.26 to none"),
        (FLAT | {"accept": {"metrics": {"lag": {"at_most": 0.3}}}}, "from 0.26 to 0.3"),
        (FLAT | {"accept": {"metrics": {"lag": {"at_most": 0.26, "worse_by_at_most": 0.1}}}}, "from 0.06 to 0.1"),
        (LAGS_LITTLE | {"parameters": {"speed_m_s": {"uniform": [0.4, 0.55]}}}, "speed_m_s went from"),
        (LAGS_LITTLE | {"parameters": {}}, "speed_m_s went from"),
        (LAGS_LITTLE | {"parameters": FLAT["parameters"] | {"launch_m_s": 0.5}}, "launch_m_s went from 0.0 to 0.5"),
        (LAGS_LITTLE | {"parameters": {"speed_m_s": {"uniform": [0.5, 0.9]}}}, None),
        (FLAT | {"accept": {"metrics": {"lag": {"at_most": 0.2}}}}, None),
    ],
)
def test_an_eased_threshold_or_parameter_is_a_weakening(sleds, simgate, edited, said):
    commit(sleds.root)
    sleds.write({"scenarios/flat.yaml": edited})
    texts = [change["text"] for change in simgate("scenarios", "diff")["weakened"]]
    assert any(said in text for text in texts) if said else texts == []


@pytest.mark.slow
def test_the_gate_holds_on_a_metric_and_remembers_it(sleds, simgate):
    sleds.write({"inbox/trials.csv": rows(60, checkpoint="firm") + rows(60, first=60, checkpoint="soft")})
    assert sleds.run("firm").verdict == "ship"
    assert simgate("audit", "reproduce", "last")["ok"]
    sleds.set(baseline="firm")
    held = sleds.run("soft")
    assert blocking(held) == {"metric": "hold", "metric-regression": "hold"}
    assert "its mean lag was 0.33" in reason(held, "metric")

    sleds.write({"scenarios/flat.yaml": FLAT | {"faults": {"payload": {"mass_kg": 1.9}}}})
    eased = sleds.run("soft")
    assert blocking(eased)["earlier"] == "hold"
    assert "% worse" in reason(eased, "metric-mean") and "use added_mass" in reason(eased, "lighter")


@pytest.mark.slow
def test_a_range_that_was_too_narrow_blocks_until_it_is_widened(sleds):
    sleds.write({"inbox/trials.csv": rows(60, checkpoint="firm")})
    sleds.set(suite__episodes=80)
    code = CODE.replace('"lag": abs(', '"lag": 5 * (self.data.qpos[1] > 0.009) / 10 + abs(')
    write_sled(sleds.root, code=code)
    narrow = sleds.run("firm")
    assert blocking(narrow) == {"metric": "insufficient"} and "Widen that range" in reason(narrow, "metric")
    write_sled(sleds.root, code=code, metrics={"lag": BINDING["metrics"]["lag"] | {"range": [0, 0.8]}})
    sleds.set(suite__episodes=600)
    assert sleds.run("firm").verdict == "ship"
