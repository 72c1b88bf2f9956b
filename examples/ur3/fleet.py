"""The stand-in fleet, which makes the example's synthetic trials and incidents.

Usage: python examples/ur3/fleet.py [FOLDER]

It is the task on MuJoCo, with differences that no scenario models: softer servos, a weaker gripper, springier contacts,
a camera that is a little off, and a delay on every command.
"""

import csv
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.faults.base import Draw
from simgate.hashing import derive_seed
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.kinds import load_policy
from simgate.rollout.loop import Job, run_episodes
from simgate.rollout.monitors import Outcome
from simgate.rollout.mujoco_engine import MujocoEnvs
from simgate.scenarios.draws import draw
from simgate.scenarios.schema import Scenario
from simgate.tasks.ur3.pick_place import PickPlace

HERE = Path(__file__).parent
START = datetime(2025, 3, 3, 8, tzinfo=UTC)
TRIALS_PER_STRATUM = 20
CAMERA_OFFSET_M = np.array([0.002, -0.0015, 0.0])

Faults = Mapping[str, Mapping[str, object]]


def between(low: float, high: float) -> dict[str, list[float]]:
    return {"uniform": [low, high]}


ALWAYS: Faults = {
    "command_latency": {"seconds": between(0.01, 0.03)},
    "sensor_noise": {"target": "part_pos", "std": 0.001},
}
STRATA: dict[str, Faults] = {
    "nominal": {},
    "heavy-part": {"payload": {"mass_kg": {"choice": [0.6, 0.8, 0.95]}}},
    "oily-part": {"friction": {"coefficient": between(0.14, 0.35)}},
    "misplaced-part": {
        "part_pose": {"x_m": between(-0.07, 0.07), "y_m": between(-0.07, 0.07), "yaw_rad": between(-0.6, 0.6)}
    },
}
SHIFTS: dict[str, Faults] = {
    "castings from a new supplier": {
        "payload": {"mass_kg": between(1.05, 2.0)},
        "friction": {"coefficient": between(0.25, 0.5)},
    },
    "a fixture left in the cell": {"obstacle": {"height_m": between(0.126, 0.15)}},
    "a congested network": {"command_latency": {"seconds": between(0.13, 0.2)}},
}
"""What the checkpoint `current` meets on the floor."""
RECORDED = {
    "payload": ("mass_kg", "payload_kg"),
    "obstacle": ("height_m", "obstacle_height_m"),
    "command_latency": ("seconds", "latency_s"),
}
"""By fault: its quantity that the cell can measure, and that measure's column."""


class WornPickPlace(PickPlace):
    scene = replace(
        PickPlace.scene,
        joints=tuple(
            replace(
                joint, stiffness=0.9 * joint.stiffness, effort=(0.9 if joint.group == "gripper" else 1) * joint.effort
            )
            for joint in PickPlace.scene.joints
        ),
        solver=replace(PickPlace.scene.solver, contact_time_s=0.012),
    )


class BehindTheCamera:
    """A checkpoint that sees the part through a camera whose calibration is off."""

    stateful = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._policy = load_policy(checkpoint.policy_spec(HERE))

    def reset(self, slot: int, seed: int) -> None:
        self._policy.reset(slot, seed)

    def act(self, slots: Ints, seen: Observations) -> Floats:
        return self._policy.act(slots, seen | {"part_pos": seen["part_pos"] + CAMERA_OFFSET_M})


def operate(checkpoint: Checkpoint, name: str, faults: Faults, count: int) -> Iterator[tuple[Draw, Outcome]]:
    specs = Scenario(id="floor", task=checkpoint.task, faults={**ALWAYS, **faults}).fault_specs
    jobs = [Job(i, 0, draw(specs, derive_seed("stand-in fleet", checkpoint.name, name, i))) for i in range(count)]
    results = dict(run_episodes(MujocoEnvs(WornPickPlace(), count), [BehindTheCamera(checkpoint)], jobs))
    for job in jobs:
        outcome = results[job.id]
        assert isinstance(outcome, Outcome), outcome
        yield job.draw, outcome


def trials(checkpoints: Sequence[Checkpoint]) -> Iterator[dict[str, object]]:
    number = 0
    for checkpoint in checkpoints:
        for stratum, faults in STRATA.items():
            for _, outcome in operate(checkpoint, stratum, faults, TRIALS_PER_STRATUM):
                number += 1
                yield {
                    "trial_id": number,
                    "time": (START + timedelta(minutes=2 * number)).isoformat(),
                    "checkpoint": checkpoint.name,
                    "stratum": stratum,
                    "success": "yes" if outcome.success else "no",
                    "origin": "synthetic",
                }


def incidents(checkpoint: Checkpoint) -> Iterator[dict[str, object]]:
    number = 0
    for shift, faults in SHIFTS.items():
        for drawn, outcome in operate(checkpoint, shift, faults, 40):
            if outcome.drops or outcome.contacts:
                number += 1
                values = {fault.name: fault.values for fault in drawn.faults if fault.name in faults}
                yield {
                    "incident_id": f"F-{number:03}",
                    "time": (START + timedelta(days=7, hours=5 * number)).isoformat(),
                    "robot": f"cell-{1 + number % 3}",
                    "checkpoint": checkpoint.name,
                    "type": "grip_loss" if outcome.drops else "collision",
                    "severity": "minor" if outcome.drops else "moderate",
                    "description": f"{'Dropped the part' if outcome.drops else 'Struck the cell'}, with {shift}.",
                    **{
                        column: round(values[f][key], 3) if f in values else "" for f, (key, column) in RECORDED.items()
                    },
                    "origin": "synthetic",
                }


def write(path: Path, rows: list[dict[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"{path}: {len(rows)} rows")


def main(inbox: Path) -> None:
    checkpoints = read_checkpoints(HERE / "checkpoints", HERE)
    inbox.mkdir(parents=True, exist_ok=True)
    write(inbox / "synthetic-trials.csv", list(trials(checkpoints)))
    write(inbox / "synthetic-incidents.csv", list(incidents(next(c for c in checkpoints if c.name == "current"))))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "inbox")
