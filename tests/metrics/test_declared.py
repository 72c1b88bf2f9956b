"""A task's own metrics and parameters are measured as its file declares them."""

import pytest

from tests.support.episodes import own_envs, play, record, steady
from tests.support.pole_team import TASK
from tests.support.sled_task import CODE, write_sled
from tests.support.workspaces import write_files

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
