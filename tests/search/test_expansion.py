"""`simgate expand` turns the incidents in the stand-in fleet's logs into scenarios."""

import numpy as np
import polars as pl
import pytest

from simgate.evidence.current import current_incidents
from simgate.fleet.logs.clips import Clip
from simgate.fleet.records import INCIDENTS
from simgate.policies.checkpoints import read_checkpoint, read_checkpoints
from simgate.search.groups import group_incidents
from simgate.search.signature import attempt_features, read_attempt
from simgate.tasks.registry import tasks_of
from tests.support.commands import commit
from tests.support.paths import EXAMPLE
from tests.support.workspaces import TASK, checkout, copy_checkpoints, make_workspace, set_params, write_scenario

REPORTS = """id,date,checkpoint,type,severity,latency_s,payload_kg,origin
late-1,2025-03-14,current,collision,minor,0.2,,synthetic
late-2,2025-03-15,current,collision,minor,0.22,,synthetic
slow,2025-03-15,current,latency,minor,0.02,,synthetic
anvil,2025-03-16,current,grip_loss,minor,,40,synthetic
lost,2025-03-16,v0,collision,minor,,,synthetic
"""


@pytest.fixture
def fleet(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    import fleet

    return fleet


def shift(fleet, faults, cycles):
    return fleet.shift_log(read_checkpoint(EXAMPLE / "checkpoints" / "current", checkout()), "cell-1", faults, cycles)


@pytest.mark.slow
def test_incidents_become_proposals_findings_and_links(tmp_path, fleet, simgate_on_prefect, monkeypatch):
    simgate = simgate_on_prefect
    root = make_workspace(tmp_path / "workspace").root
    monkeypatch.chdir(root)
    copy_checkpoints(root, "current")
    set_params(root, expand__samples=4, expand__confirm_episodes=48)
    write_scenario(root, "congested", faults={"command_latency": {"seconds": {"uniform": [0.15, 0.3]}}})
    rows = shift(fleet, {"sensor_frozen": {"target": "part_pos", "onset_s": 0.6}}, 4)
    fleet.write(root / "inbox" / "shift.csv", rows)
    dropped = next(row for row in rows if row["grip_loss"])
    (root / "inbox" / "ticket.csv").write_text(
        f"id,time,robot,checkpoint,type,severity\nT-1,{dropped['time']},cell-1,current,dropped,severe\n"
    )
    (root / "inbox" / "reports.csv").write_text(REPORTS)
    simgate("ingest", "inbox")
    commit(root)

    made, covered, mild, *unsearched = simgate("expand")["scenarios"]
    assert (made["outcome"], len(made["incidents"])) == ("reproduced", 5)
    assert (made["cause"], made["faults"], made["fit"]["faults"]) == ("consistent", ["sensor_frozen"], [])
    shown = simgate("incidents", "show", "T-1")["expansion"]
    assert shown == {"cause": "consistent", "faults": ["sensor_frozen"], "scenario": made["id"]}
    assert made["plot"] == made["path"].replace(".yaml", ".svg") and (root / made["plot"]).is_file()
    assert made["reproduction"]["cause"] == "sensor_frozen on part_pos"
    assert made["reproduction"]["reproduced"] > 30 > 3 > made["reproduction"]["nominal"]
    assert "command_latency on action" in made["switched_off"]
    assert (covered["outcome"], covered["id"], len(covered["incidents"])) == ("covered", "congested", 2)
    assert (mild["outcome"], mild["reproduced"], mild["modes"]) == ("not_reproduced", False, ["latency"])
    assert ["lies outside" in unsearched[0]["reason"], "lacks 'v0'" in unsearched[1]["reason"]] == [True, True]

    def suite():
        return {
            one["id"]: (one["origin"], one["role"], len(one["incidents"]))
            for one in simgate("scenarios", "list")["scenarios"]
        }

    name = made["id"]
    assert {key: value for key, value in suite().items() if value[0] != "provisional"} == {
        "congested": ("library", "thresholds", 2),
        name: ("proposal", "thresholds", 5),
        f"{name}-milder": ("proposal", "watch", 0),
        f"{name}-harsher": ("proposal", "inform", 0),
    }
    assert "Did you mean" in simgate("scenarios", "accept", name[:-1])["error"]
    assert len(simgate("scenarios", "accept", name)["accepted"]) == 3
    assert suite()[name][0] == "library" and not list((root / "proposals").iterdir())
    assert simgate("scenarios", "diff")["weakened"] == []

    # Only what could not be searched for comes up again. With the setting, a new scenario needs no accepting.
    (root / "inbox" / "wall.csv").write_text(
        "id,date,checkpoint,type,obstacle_height_m\nW,2025-04-01,current,crash,0.15\n"
    )
    set_params(root, expand__accept=True, expand__confirm_episodes=150)
    wall, *again = simgate("expand")["scenarios"]
    assert suite()[wall["id"]] == ("library", "watch", 1) and again == [one | {"wall_s": 0} for one in unsearched]


def test_a_log_keeps_the_attempt_that_led_to_each_incident_whatever_its_rate_and_names(workspace, simgate, fleet):
    rows = pl.DataFrame(shift(fleet, {"sensor_frozen": {"onset_s": 0.6}}, 2))
    rows.write_csv(workspace.root / "plain.csv")
    times = pl.col("time").str.to_datetime(time_zone="UTC")
    faster = pl.concat([rows.with_columns(time=times + pl.duration(milliseconds=ms)) for ms in (0, 10, 20)]).sort(
        "time"
    )
    faster = faster.rename(lambda name: name.replace("policy.", "pi/")).with_columns(robot=pl.lit("cell-2"))
    faster.write_parquet(workspace.root / "fast.parquet")
    names = ("part_pos", "part_yaw", "tool_pos", "tool_yaw", "gripper_width", "bin_pos", "obstacle_pos", "action")
    patterns = ", ".join(f'{name}: "pi/{name}.*"' for name in names)
    (workspace.root / "ours.yaml").write_text(f"signals:\n  position: actual_q_*\n  policy: {{{patterns}}}\n")
    assert simgate("ingest", "plain.csv")["incidents"]["new"] == 2
    assert simgate("ingest", "fast.parquet", "--source", "ours.yaml")["incidents"]["new"] == 2
    clips, task = current_incidents(workspace).sort("robot", "time")["clip"], tasks_of(workspace)[TASK]
    attempts = [read_attempt(Clip.decode(clip), task) for clip in clips]
    assert all(attempt.is_whole and set(attempt.signals) == {*names, "joint_pos"} for attempt in attempts)
    at_first_tick = Clip(Clip.decode(clips[0]).signals, start_s=0.0)
    assert read_attempt(at_first_tick, task) is None
    second = rows.filter(episode=1).select(pl.col("^policy.tool_pos.*$").cast(pl.Float64)).to_numpy()
    assert attempts[1].signals["tool_pos"] == pytest.approx(second, abs=1e-6)
    assert np.array_equal(*(attempt_features(attempt.signals, attempt.form, task) for attempt in attempts[1::2]))
    assert simgate("incidents", "list")["incidents"][0]["clip"] is True


def test_like_incidents_share_a_search_and_must_fix_ones_come_first():
    masses = [1.9, 2.1, 0.26, 0.24, 0.6, None]
    rows = [
        {"id": f"inc-{i}", "mode": "grip_loss", "payload_kg": mass, "must_fix": mass is None}
        for i, mass in enumerate(masses)
    ]
    incidents = INCIDENTS.of(row | {"checkpoint": "current", "category": "physics"} for row in rows)
    groups, _ = group_incidents(
        incidents, incidents["id"].to_list(), read_checkpoints(checkout()), tasks_of(checkout())
    )
    assert [[int(case.id[4:]) for case in group.incidents] for group in groups] == [[5], [0, 1], [2, 3], [4]]
    assert (groups[2].incidents[0].nominal_measures, groups[2].incidents[0].measures) == (("payload_kg",), {})


def test_a_plausible_range_that_is_impossible_is_refused_at_once(workspace, simgate):
    set_params(workspace.root, expand__plausible={TASK: {"payload": {"mass_kg": {"uniform": [-1, 2]}}}})
    answer = simgate("expand")
    assert answer.status == 2 and f"expand.plausible.{TASK}.payload.mass_kg: -1 is outside" in answer["error"]
