"""A real walking policy under two shoves, in plain MuJoCo, for benchmarks/risk.py.

It imports nothing of simgate, and takes about a tenth of the time for an episode, which makes brute force affordable.
It follows examples/go1/tasks/go1-walk and SCENARIO. `risk.py agreement` checks that on the same draws.
"""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]

FORCE_N = {"mean": 60, "std": 56, "low": 0, "high": 500}
ONSETS_S = (0.0, 0.1)
SHOVE_S = 0.1
TIME_LIMIT_S = 0.5
SCENARIO = {
    "id": "shoved-twice",
    "task": "go1-walk",
    "time_limit_s": TIME_LIMIT_S,
    "faults": {
        "push": [
            {
                "target": "trunk",
                "force_n": {"normal": FORCE_N},
                "heading_rad": {"uniform": [-np.pi, np.pi]},
                "onset_s": onset_s,
                "duration_s": SHOVE_S,
            }
            for onset_s in ONSETS_S
        ]
    },
}
DIMENSIONS = 2 * len(ONSETS_S)
JOINTS = 12
BLOCK = 10_000
HALF_LANE_M = 0.7
LANE_TASK = f"""

class WalkInLane(Walk):
    def violation(self):
        return abs(self.data.qpos[1]) > {HALF_LANE_M}

    def over(self):
        return False

    def success(self):
        return True

    def metrics(self):
        return dict(off_line_m=abs(self.data.qpos[1]))
"""
"""What is added to the example's task.py, so that leaving the lane is the only way to fail."""

_PERIOD_S = 0.02
_STEPS_PER_TICK = 5
_COMMAND = (0.8, 0.0, 0.0)
_BATCH = 32


@dataclass(frozen=True)
class Walks:
    """How some episodes went. Each array is (episodes,)."""

    fell: NDArray[np.bool_]
    tilt_rad: Floats
    left_m: Floats
    """How far the trunk got to the left of its line."""
    right_m: Floats

    @property
    def off_line_m(self) -> Floats:
        return np.maximum(self.left_m, self.right_m)


def shoves_at(points: Floats) -> tuple[Floats, Floats]:
    """Turn standard normal points, (episodes, DIMENSIONS), into each shove's force in N and its heading in rad."""
    shares = special.ndtr(points)
    low, high = ((FORCE_N[end] - FORCE_N["mean"]) / FORCE_N["std"] for end in ("low", "high"))
    forces_n = stats.truncnorm.ppf(shares[:, 0::2], low, high, FORCE_N["mean"], FORCE_N["std"])
    return forces_n, np.pi * (2 * shares[:, 1::2] - 1)


def joint_errors(rng: np.random.Generator, episodes: int) -> Floats:
    """Draw how far each joint starts from home, in rad. In simgate this comes from the episode's seed."""
    return rng.uniform(-0.05, 0.05, (episodes, JOINTS))


class ShovedGo1:
    """Runs episodes of the Go1 in a workspace that examples/go1/prepare.py has made."""

    def __init__(self, workspace: Path) -> None:
        scene = workspace / "tasks/go1-walk/model/scene_mjx_feetonly_flat_terrain.xml"
        self._model = mujoco.MjModel.from_xml_path(str(scene))
        self._home = self._model.key("home").qpos[7:]
        self._simulations = [mujoco.MjData(self._model) for _ in range(_BATCH)]
        self._policy = _load_for_batches(workspace / "checkpoints/playground/go1_policy.onnx")
        self._trunk = self._model.body("trunk").id
        self._views = [
            (
                data.sensor("local_linvel").data,
                data.sensor("gyro").data,
                data.site("imu").xmat[6:],
                data.qpos,
                data.qvel,
            )
            for data in self._simulations
        ]

    def run(self, points: Floats, joint_errors_rad: Floats) -> Walks:
        """Run an episode at each standard normal point, (episodes, DIMENSIONS)."""
        forces_n, headings_rad = shoves_at(points)
        shoves_n = forces_n[..., None] * np.stack([np.cos(headings_rad), np.sin(headings_rad)], axis=-1)
        batches = [
            self._run_batch(shoves_n[first : first + _BATCH], joint_errors_rad[first : first + _BATCH])
            for first in range(0, len(points), _BATCH)
        ]
        cos_tilts, heights_m, leftmost_m, rightmost_m = np.concatenate(batches, axis=1)
        return Walks(
            fell=(cos_tilts < 0.3) | (heights_m < 0.1),
            tilt_rad=np.arccos(cos_tilts.clip(-1, 1)),
            left_m=-leftmost_m,
            right_m=-rightmost_m,
        )

    def run_plainly(self, block: int) -> Walks:
        """Run BLOCK episodes of the scenario's own distribution. Each block has its own random numbers."""
        rng = np.random.default_rng(block)
        return self.run(rng.normal(size=(BLOCK, DIMENSIONS)), joint_errors(rng, BLOCK))

    def run_sideways(self, block: int, draws: int, least_n: float) -> tuple[Walks, Floats]:
        """Draw plainly, and run only the episodes whose shoves add up to `least_n` sideways. Return that force too."""
        rng = np.random.default_rng([1, block])
        points = rng.normal(size=(draws, DIMENSIONS))
        forces_n, headings_rad = shoves_at(points)
        sideways_n = np.abs((forces_n * np.sin(headings_rad)).sum(axis=1))
        is_run = sideways_n >= least_n
        return self.run(points[is_run], joint_errors(rng, int(is_run.sum()))), sideways_n[is_run]

    def _run_batch(self, shoves_n: Floats, joint_errors_rad: Floats) -> Floats:
        """Return each episode's lowest cosine of the tilt, height, -y and y."""
        model = self._model
        count = len(shoves_n)
        simulations = self._simulations[:count]
        for data, errors_rad in zip(simulations, joint_errors_rad, strict=True):
            mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
            data.qpos[7:] += errors_rad
            mujoco.mj_forward(model, data)

        actions = np.zeros((count, JOINTS))
        commands = np.tile(_COMMAND, (count, 1))
        lowest = np.ones((4, count))
        velocities, gyros, ups, positions, speeds = self._read(count)
        for tick in range(round(TIME_LIMIT_S / _PERIOD_S)):
            observations = [velocities, gyros, -ups, positions[:, 7:] - self._home, speeds[:, 6:], actions, commands]
            [actions] = self._policy.run(None, {"obs": np.hstack(observations, dtype=np.float32)})
            wrenches = np.zeros((count, 6))
            for shove, onset_s in enumerate(ONSETS_S):
                if onset_s <= (tick + 0.5) * _PERIOD_S < onset_s + SHOVE_S:
                    wrenches[:, :2] += shoves_n[:, shove]
            for data, targets, wrench in zip(simulations, self._home + 0.5 * actions, wrenches, strict=True):
                data.ctrl = targets
                data.xfrc_applied[self._trunk] = wrench
                mujoco.mj_step(model, data, _STEPS_PER_TICK)
                mujoco.mj_forward(model, data)
            velocities, gyros, ups, positions, speeds = self._read(count)
            lowest = np.minimum(lowest, [ups[:, 2], positions[:, 2], -positions[:, 1], positions[:, 1]])
        return lowest

    def _read(self, count: int) -> list[Floats]:
        return [np.array(views) for views in zip(*self._views[:count], strict=True)]


def _load_for_batches(path: Path) -> onnxruntime.InferenceSession:
    """Load the policy with its batch size, which the file fixes at 1, left open."""
    network = onnx.load(path)
    for tensor in (*network.graph.input, *network.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    del network.graph.value_info[:]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(network.SerializeToString(), options)
