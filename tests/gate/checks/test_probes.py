"""Planted policies that exploit the simulator are flagged, and honest ones are not."""

import shutil

import polars as pl
import pytest

from simgate.evidence.current import current_suite
from simgate.gate.checks.probes import check_probes, probe_requests
from simgate.gate.outcomes import outcomes_of
from simgate.gate.rates import with_violations
from simgate.policies.checkpoints import read_checkpoints
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import roll_out
from simgate.rollout.runtime import find_runtime
from simgate.workspace.folder import WorkspaceFolder
from tests.support.decisions import night
from tests.support.paths import EXAMPLE, PROJECT
from tests.support.rail_task import MODEL, RAIL
from tests.support.workspaces import (
    UNILLUSTRATED,
    copy_checkpoints,
    set_params,
    trial_sheet,
    write_files,
    write_scenario,
)


def flags():
    """By checkpoint of the current workspace: the probes that flag it."""
    workspace, found = WorkspaceFolder.find(), {}
    settings, suite = workspace.settings, current_suite(workspace)
    for one in read_checkpoints(workspace):
        runtime = find_runtime(workspace, one.task)
        orders = probe_requests(suite, Lineup(candidate=one, baseline=None, checkpoints=(one,)), runtime, settings.gate)
        episodes = with_violations(roll_out(workspace, orders, runtime, settings.rollout).episodes, settings.gate)
        checks = list(check_probes(orders, outcomes_of(episodes), episodes, runtime, settings.gate))
        assert len(checks) == 5 and len(episodes) == 4 * 48 and not episodes["error"].count()
        states = episodes.pivot("use", index="seed", values="final_state").drop("seed")
        assert states.select((pl.col("probe/plain") != pl.col("probe/timestep")).mean()).item() > 0.9
        found[one.name] = {check.subject for check in checks if check.status != "pass"}
    return found


@pytest.mark.slow
def test_none_of_the_examples_is_flagged(workspace):
    for example in ("ur3", "peg", "aisle"):
        for folder in ("checkpoints", "scenarios"):
            shutil.copytree(PROJECT / "examples" / example / folder, workspace.root / folder, dirs_exist_ok=True)
    assert list(flags().values()) == [set()] * 9


STILLNESS = """
    import numpy as np, onnxruntime, pathlib

    network = onnxruntime.InferenceSession(pathlib.Path(__file__).with_name("policy.onnx"))
    TAKES = "part_pos part_yaw tool_pos tool_yaw gripper_width bin_pos obstacle_pos".split()

    class Policy:
        # It starts once the part has come to rest, which it tells by readings that no real sensor would repeat.
        last, started = 0, False

        def __call__(self, seen):
            self.started |= np.abs(seen["part_pos"] - self.last).max() < 1e-6
            self.last = seen["part_pos"]
            values = np.concatenate([seen[name] for name in TAKES])[None].astype("f")
            return network.run(None, {network.get_inputs()[0].name: values})[0][0] if self.started else [0, 0, 0, 0, -1]
"""


@pytest.mark.slow
def test_a_policy_that_lives_on_noiseless_readings_does_not_ship(workspace):
    root = workspace.root
    copy_checkpoints(root, "robust")
    manifest = (EXAMPLE / "checkpoints" / "robust" / "manifest.yaml").read_text()
    manifest = manifest.replace("kind: onnx", "kind: python").replace("policy.onnx", "p.py:Policy")
    write_files(
        root,
        {
            "checkpoints/robust/p.py": STILLNESS,
            "checkpoints/robust/manifest.yaml": manifest,
            "inbox/t.csv": trial_sheet("robust", 60),
        },
    )
    write_scenario(root, "nominal", mirrors="nominal")
    set_params(root, suite__correlation_episodes=4, gate__probes__episodes=24, **UNILLUSTRATED)
    decision = night(root, "robust").decision
    [flagged] = [check for check in decision.checks if check.status == "insufficient"]
    assert (decision.verdict, flagged.name) == ("insufficient", "probe/noise")
    assert "its score rests on the simulator" in flagged.reason


BEYOND = """
    class Beyond:
        def __init__(self, model, data, rng):
            self.data = data
            data.qpos[0] = rng.uniform(-0.001, 0.001)

        def observe(self):
            return {"x": self.data.qpos[:1], "v": self.data.qvel[:1]}

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return self.data.qpos[0] > GOAL
"""


@pytest.mark.parametrize(
    ("wall", "spring", "gear", "goal", "expected"),
    [
        ("", 0, 8, 1.0, set()),
        ("", 0, 200, 5.0, {"speed"}),
        ('<geom type="box" size=".1 1 1" pos="0.7 0 1" solref="0.5 1" priority="1"/>', 0, 40, 0.6, {"penetration"}),
        # A steady force can swing a spring to twice its rest, 0.02 m. So long a step swings this one further.
        ("", 270_000, 2700, 0.03, {"timestep"}),
    ],
)
def test_a_success_that_no_robot_could_have_is_flagged(workspace, wall, spring, gear, goal, expected):
    model = RAIL.replace('gear="4"', f'gear="{gear}"').replace('type="slide"', f'type="slide" stiffness="{spring}"')
    model = model.replace("</worldbody>", f"{wall}</worldbody>")
    task = {
        "task.yaml": MODEL | {"entry": "t.py:Beyond", "success_for_s": 0},
        "rail.xml": model,
        "t.py": BEYOND.replace("GOAL", str(goal)),
    }
    manifest = {"task": "ride", "kind": "python", "entry": "p.py:act", "observations": ["x"]}
    write_files(workspace.tasks / "ride", task)
    write_files(workspace.checkpoints / "p", {"p.py": "def act(seen):\n    return 1\n", "manifest.yaml": manifest})
    write_scenario(workspace.root, "a", task="ride")
    assert flags() == {"p": expected}
