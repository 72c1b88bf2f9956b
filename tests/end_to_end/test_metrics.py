"""A task's own metrics and parameters can be compared, swept and gated on."""

import polars as pl
import pytest

from tests.support.commands import commit
from tests.support.pole_team import Team, blocking, reason, rows
from tests.support.sled_task import BINDING, CODE, cruise_control, write_sled
from tests.support.workspaces import UNILLUSTRATED

G = 9.81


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
