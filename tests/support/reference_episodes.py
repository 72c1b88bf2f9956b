"""Short episodes whose results are on record, so that a change of behaviour cannot keep its old version.

Usage: python -m tests.support.reference_episodes [isaaclab]

That records the cases which are new, or whose versions or engine have changed. It refuses to overwrite any other.
The numbers are compared with a tolerance, because processors round differently.
"""

import importlib.metadata
import json
import sys
import tempfile
import zlib
from contextlib import chdir, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

from simgate.engines.catalogue import ENGINES, open_env
from simgate.faults.catalogue import structure_of
from simgate.gate.upgrades import declared_versions
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.safety import CellRules
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.system.text import slug
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3.expert import STEADY, Expert
from tests.support.episodes import Scripted, example_policy
from tests.support.paths import PROJECT
from tests.support.sled_task import write_sled
from tests.support.workspaces import TASK, checkout, write_files

RECORDED = PROJECT / "tests" / "frozen" / "reference-episodes.json"
PEG = "peg-insertion"
AISLE = "aisle-crossing"
_NOT_NUMBERS = ("final_state", "metrics", "instruction", "later_instructions", "seen_modes")

OWN_TASKS = {
    "tasks/pole.yaml": {
        "kind": "gymnasium",
        "id": "CartPole-v1",
        "time_limit_s": 1,
        "observations": {"state": 4},
        "success": ["alive", {"signal": "state.0", "within": 1}],
        "violation": "terminated",
    },
    "tasks/shove/task.yaml": {
        "kind": "mujoco",
        "model": "shove.xml",
        "entry": "task.py:Shove",
        "period_s": 0.02,
        "time_limit_s": 1,
        "observations": ["ram", "crate"],
        "objects": {"crate": "crate"},
        "avoid": "wall",
    },
    "tasks/shove/shove.xml": """
        <mujoco>
          <option timestep="0.004"/>
          <default><geom friction="0.3"/></default>
          <worldbody>
            <geom type="plane" size="2 2 0.1"/>
            <geom name="wall" type="box" size="0.02 0.02 0.02" pos="0.5 0 0.12"/>
            <body name="ram" pos="0 0 0.07">
              <joint name="rail" type="slide" axis="1 0 0"/>
              <geom type="box" size="0.04 0.04 0.04" mass="1"/>
            </body>
            <body name="crate" pos="0.15 0 0.04">
              <freejoint/>
              <geom type="box" size="0.04 0.05 0.04" pos="0.002 0.001 0" euler="0 0 3" mass="0.5"/>
            </body>
          </worldbody>
          <actuator><position joint="rail" kp="60" kv="12" ctrlrange="-1 1" forcerange="-20 20"/></actuator>
        </mujoco>
    """,
    "tasks/shove/task.py": """
        class Shove:
            def __init__(self, model, data, rng):
                self.data = data
                data.qpos[0] = rng.uniform(-0.02, 0.02)

            def observe(self):
                return {"ram": self.data.qpos[:1], "crate": self.data.qpos[1:4]}

            def act(self, action):
                self.data.ctrl = action

            def success(self):
                return self.data.qpos[1] > 0.4
    """,
}

_WIDE = {"range": [0, 1e6]}
READY_MADE_METRICS = {
    "mechanical_power": _WIDE,
    "mechanical_energy": _WIDE,
    "peak_torque": _WIDE,
    "jerk": _WIDE,
    "foot_slip": _WIDE | {"feet": "crate"},
    "tracking_error": _WIDE | {"actual": "crate", "target": "goal"},
}
for _name, _keys in READY_MADE_METRICS.items():
    OWN_TASKS[f"tasks/{slug(_name)}/task.yaml"] = OWN_TASKS["tasks/shove/task.yaml"] | {"metrics": {_name: _keys}}
    OWN_TASKS[f"tasks/{slug(_name)}/shove.xml"] = OWN_TASKS["tasks/shove/shove.xml"]
    OWN_TASKS[f"tasks/{slug(_name)}/task.py"] = OWN_TASKS["tasks/shove/task.py"]
OWN_TASKS["tasks/tracking-error/task.yaml"]["observations"] = ["ram", "crate", "goal"]
OWN_TASKS["tasks/tracking-error/task.py"] = OWN_TASKS["tasks/shove/task.py"].replace(
    '{"ram"', '{"goal": [1, 0, 0], "ram"'
)

POLICIES = {
    TASK: lambda: Scripted(Expert()),
    PEG: lambda: example_policy("peg", "compliant"),
    AISLE: lambda: example_policy("aisle", "yielding"),
    "pole": lambda: Scripted(lambda observations: 1.0 * (observations["state"] @ [[0.1], [0.5], [8], [2]] > 0)),
    "shove": lambda: Scripted(lambda observations: np.minimum(observations["ram"] + 0.2, 0.6)),
    "sled": lambda: Scripted(lambda observations: 0 * observations["speed"]),
    "steady expert": lambda: Scripted(STEADY),
    "onnx": lambda: example_policy("ur3", "robust"),
}

UR3_FAULTS = {
    "friction": {"coefficient": {"uniform": [0.3, 0.4]}},
    "slip": {"coefficient": 0.05},
    "contact_stiffness": {"share": {"log_uniform": [0.05, 0.1]}},
    "restitution": {"coefficient": {"choice": [0.4, 0.5]}},
    "push": {"force_n": 1.5, "after": "lift", "onset_s": 0.1, "duration_s": 0.3},
    "payload": {"mass_kg": {"normal": {"mean": 0.6, "std": 0.1, "low": 0.4, "high": 0.8}}},
    "added_mass": {"mass_kg": 0.3},
    "part_size": {"scale": 1.2},
    "centre_of_mass": {"share": 0.6},
    "joint_offset": {"offset_rad": 0.02},
    "part_pose": {"x_m": 0.04, "y_m": -0.03, "yaw_rad": 0.3},
    "obstacle": {"height_m": 0.1},
    "clutter": {"count": 2, "gap_m": 0.05},
    "person": {"x_m": 0.5},
    "actuator_saturation": {"effort_share": 0.1},
    "thermal_fade": {"effort_share": 0.05, "time_constant_s": 0.3},
    "weak_gain": {"share": 0.5},
    "backlash": {"width_rad": 0.01},
    "deadband": {"width_rad": 0.01},
    "joint_friction": {"effort_share": 0.05},
    "sensor_bias": {"size": 0.005},
    "calibration_drift": {"per_s": 0.005},
    "sensor_noise": {"std": 0.002},
    "quantisation": {"step": 0.01},
    "sensor_frozen": {"target": "tool_pos", "onset_s": 0.3, "duration_s": 0.2},
    "sensor_dropout": {"target": "tool_pos", "share": 0.3, "seconds": 0.1},
    "observation_latency": {"target": "tool_pos", "seconds": 0.06},
    "lost_commands": {"share": 0.3, "seconds": 0.1},
    "jitter": {"seconds": 0.08},
    "command_latency": {"seconds": 0.07},
    "gripper_delay": {"seconds": 0.2},
}
CAMERA_FAULTS = {
    "camera_pose": {"shift_m": 0.1, "turn_rad": 0.2},
    "colour": {"target": "table", "red": 0.9, "green": 0.1, "blue": 0.2},
    "texture": {"target": "table", "contrast": 0.9},
    "shadow": {"darkness": 0.8},
    "dim_light": {"light_share": 0.4},
    "motion_blur": {"seconds": 0.1, "shake_rad_s": 2},
    "rolling_shutter": {"seconds": 0.1, "shake_rad_s": 2},
    "camera_intrinsics": {"focal_error": 0.2, "centre_px": 6},
    "lens_distortion": {"k": 0.25},
    "glare": {"strength": 1},
    "occlusion": {"share": 0.2},
    "pixel_noise": {"std": 0.1},
    "depth_noise": {"std_m": 0.1},
    "depth_holes": {"share": 0.2},
}
INSTRUCTION_FAULTS = {
    "instruction_wording": {"wordings": ["Now: {instruction}", "part -> cube", "Fill the bin."]},
    "instruction_swapped": {"wordings": ["Stand still.", "Wave."]},
    "instruction_empty": {"onset_s": 0.1},
    "instruction_misheard": {"share": 0.6},
    "instruction_typos": {"share": 0.3},
}
MODEL_FAULTS = {
    **{name: UR3_FAULTS[name] for name in ("centre_of_mass", "thermal_fade", "weak_gain", "joint_friction")},
    "actuator_saturation": {"effort_share": 0.2},
    "payload": {"mass_kg": 2},
    "added_mass": {"mass_kg": 1},
    "slope": {"angle_rad": 0.02},
    "stairs": {"rise_m": 0.02, "start_m": 0.3},
    "rough_ground": {"height_m": 0.002},
    "friction_patch": {"coefficient": 0.9, "x_m": 0.7},
    "friction": {"coefficient": 0.9},
    "push": {"force_n": 2, "onset_s": 0.2},
    "part_pose": {"x_m": 0.04, "yaw_rad": 0.3},
}
GUARDED_CELL = CellRules(
    keep_out=[[(-1, 1), (-1, 1), (0, 0.05)]], speed_limit_m_s=0.3, force_limit_n=100, stale_s=0.1, distance_m=0.1
)


@dataclass(frozen=True)
class Case:
    """One reference episode: its task, faults, engine and policy."""

    task: str = TASK
    faults: dict = field(default_factory=dict)
    engine: str = "mujoco"
    policy: str = ""
    """By default, the task's."""
    looks: bool = False
    time_limit_s: float | None = None
    variant: str = ""
    cell: CellRules | None = None

    @property
    def versions(self):
        """The declared versions that it depends on, and the engine's own."""
        declared = declared_versions(
            [self.task], [self.engine], [name.replace("parameters", "parameter") for name in self.faults]
        )
        numbers = {part: version.number for part, version in declared.items()}
        del numbers["gate"], numbers["provisional-scenarios"]
        package = ENGINES[self.engine].packages[0]
        return numbers | {package: importlib.metadata.version(package)}


CASES = {
    "ur3": Case(),
    "ur3, steady expert": Case(policy="steady expert"),
    "ur3, onnx": Case(policy="onnx", time_limit_s=0.5),
    "ur3, guarded": Case(faults={name: UR3_FAULTS[name] for name in ("person", "sensor_frozen")}, cell=GUARDED_CELL),
    **{f"ur3, probe {name}": Case(variant=name) for name in ("plain", "timestep", "solver", "noise")},
    **{f"ur3, {name}": Case(faults={name: values}, time_limit_s=2.5) for name, values in UR3_FAULTS.items()},
    # A grasp of a round part is chaotic, so it would differ from one processor to the next.
    "ur3, part_shape": Case(faults={"part_shape": {"shape": "sphere"}}, time_limit_s=0.4),
    **{f"ur3, {name}": Case(faults={name: v}, time_limit_s=0.2) for name, v in INSTRUCTION_FAULTS.items()},
    "camera": Case(looks=True, time_limit_s=0.2),
    **{f"camera, {name}": Case(faults={name: v}, looks=True, time_limit_s=0.2) for name, v in CAMERA_FAULTS.items()},
    "peg": Case(PEG),
    "aisle": Case(AISLE),
    "aisle, walker": Case(AISLE, {"walker": {"speed_m_s": 2, "passes_s": 2}}),
    "model": Case("shove"),
    **{f"metric {name}": Case(slug(name), policy="shove") for name in READY_MADE_METRICS},
    "sled": Case("sled"),
    "sled, parameter": Case("sled", {"parameters": {"launch_m_s": {"uniform": [1, 2]}}}),
    **{f"model, probe {name}": Case("shove", variant=name) for name in ("timestep", "solver")},
    **{f"model, {name}": Case("shove", {name: values}) for name, values in MODEL_FAULTS.items()},
    "gymnasium": Case("pole", engine="gymnasium"),
    "gymnasium, command_latency": Case("pole", {"command_latency": {"seconds": 0.05}}, "gymnasium"),
}
_LOADED = {name: UR3_FAULTS[name] for name in ("payload", "friction", "weak_gain")}
ISAAC_CASES = {
    "isaac ur3": Case(faults=_LOADED, engine="isaaclab", time_limit_s=1.5),
    "isaac peg": Case(PEG, engine="isaaclab", time_limit_s=0.4),
    "isaac aisle": Case(AISLE, engine="isaaclab", time_limit_s=1),
}


def measure(case, envs=None):
    """Run the case's one episode, in `envs` or else in a scene of its own. Returns its numbers by name."""
    task = tasks_of(WorkspaceFolder.containing() or checkout())[case.task]
    scenario = Scenario.of(task.spec, id="reference", faults=case.faults, time_limit_s=case.time_limit_s)
    draw = replace(draw_episodes(scenario, "reference", 1)[0], variant=case.variant)
    if envs is None:
        structure = structure_of(draw, case.looks, task.spec.builds)
        with closing(open_env(task.source, case.engine, 1, structure)) as opened:
            return measure(case, opened)
    episode = QueuedEpisode(0, 0, draw, takes_instruction=not INSTRUCTION_FAULTS.keys().isdisjoint(case.faults))
    [(_, result)] = run_episodes(envs, [POLICIES[case.policy or case.task]()], [episode], case.cell, "all")
    spec = envs.spec
    numbers = {name: value for name, value in result.stored().items() if name not in _NOT_NUMBERS}
    if result.instructions:
        numbers["instructions"] = [[time_s, zlib.crc32(text.encode()) % 1000] for time_s, text in result.instructions]
    numbers |= {f"metric {name}": value for name, value in result.metrics.items()}
    numbers["limits"] = [spec.time_limit_s, spec.settle_s, spec.penetration_m, spec.top_speed_m_s]
    signals = {
        "state": ["@state"],
        "applied": ["@applied"],
        "seen": list(spec.observations),
        "measured": [name for name in result.trace if name.startswith("@measured.")],
        **{image: [image] for image in spec.images if case.looks},
    }
    for label, names in signals.items():
        numbers[label] = _summary([result.trace[name] for name in sorted(names)])
    return json.loads(json.dumps(numbers), parse_float=lambda text: float(f"{float(text):.7g}"))


def _summary(signals):
    """Return the values' size, their spread from one to the next, and a mean whose weights tell their places apart."""
    values = np.nan_to_num(np.concatenate([signal.astype(float).ravel() for signal in signals]), posinf=0.0)
    weights = 1 + np.sin(np.linspace(0, 40, len(values))) * np.cos(np.arange(len(values)))
    return [np.abs(values).mean(), np.abs(np.diff(values)).mean(), (weights * values).mean()]


def differing(case, numbers, reference):
    """Name the numbers that are not as in the reference."""

    def tolerance(name):
        if name in ("rgb", "depth"):
            return {"rel": 2e-3}  # OpenGL drivers differ in a few pixels at each edge.
        if case.engine == "isaaclab" or case.policy == "onnx":
            return {"rel": 2e-3, "abs": 1e-4}  # These compute in single precision.
        return {"rel": 1e-5, "abs": 1e-8}

    def agrees(name):
        if name not in numbers or name not in reference:
            return False
        expected = np.array(reference[name], dtype=float)  # What was not measured becomes NaN.
        return np.array(numbers[name], dtype=float) == pytest.approx(expected, nan_ok=True, **tolerance(name))

    return [name for name in numbers | reference if not agrees(name)]


def recorded():
    """Return the versions and numbers on record, by the name of their case."""
    return json.loads(RECORDED.read_text())


def complaint(name, case, numbers):
    """Say what is wrong with a case's record, or return None."""
    reference = recorded().get(name)
    if not reference or reference["versions"] != case.versions:
        return f"'{name}' is not on record at these versions. Run `python -m tests.support.reference_episodes`."
    changed = differing(case, numbers, reference["numbers"])
    if changed:
        return (
            f"'{name}' now has other {', '.join(changed)}. If that is meant, raise one of: {', '.join(case.versions)}."
        )
    return None


def record(cases):
    """Record the cases that are new or have new versions. Exit if any other has changed."""
    references = recorded()
    for name, case in cases.items():
        numbers = measure(case)
        if references.get(name, {}).get("versions") != case.versions:
            references[name] = {"versions": case.versions, "numbers": numbers}
        elif complaint(name, case, numbers):
            sys.exit(complaint(name, case, numbers))
    lines = [f" {json.dumps(name)}: {json.dumps(reference)}" for name, reference in sorted(references.items())]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def own_tasks_in(root):
    """Return a context in which the current folder is a workspace with the cases' own tasks."""
    write_files(root, {"params.yaml": "format: 1\n", "dvc.yaml": "", **OWN_TASKS})
    write_sled(root)
    return chdir(root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, own_tasks_in(Path(folder)):
        record(ISAAC_CASES if sys.argv[1:] == ["isaaclab"] else CASES)
