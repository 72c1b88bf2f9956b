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
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.engine import MujocoBatchedEnv
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.rollout.loop.traces import EVENT_COUNTS, SENT, TracedOutcome
from simgate.scenarios.draws import draw
from simgate.scenarios.fault_specs import parse_faults
from simgate.search.candidate_causes import joined
from simgate.system.hashing import derive_seed
from simgate.tasks.batched import build_task
from simgate.tasks.causes import between
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3.cell import PART_KG
from simgate.zoo.ur3.pick_place import PickPlace

HERE = Path(__file__).parent
CHECKOUT = WorkspaceFolder(HERE.resolve().parents[1])
"""The project's own folder is a workspace, which holds this example."""
START = datetime(2025, 3, 3, 8, tzinfo=UTC)
TRIALS_PER_STRATUM = 20
CAMERA_OFFSET_M = np.array([0.002, -0.0015, 0.0])

Faults = Mapping[str, Mapping[str, object]]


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
FLAGS = ("grip_loss", "collision", "missed_grasp", "misplacement")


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
        self._policy = load_policy(checkpoint.policy_spec(CHECKOUT))

    def reset(self, slot: int, seed: int) -> None:
        self._policy.reset(slot, seed)

    def act(self, slots: Ints, seen: Observations) -> Floats:
        return self._policy.act(slots, seen | {"part_pos": seen["part_pos"] + CAMERA_OFFSET_M})


def operate(checkpoint: Checkpoint, name: str, faults: Faults, count: int) -> Iterator[tuple[Draw, TracedOutcome]]:
    specs = joined(*(parse_faults(dict(given), PickPlace.spec) for given in (ALWAYS, faults)))
    jobs = [
        QueuedEpisode(i, 0, draw(specs, derive_seed("stand-in fleet", checkpoint.name, name, i))) for i in range(count)
    ]
    envs = MujocoBatchedEnv(BatchedStepper(build_task(WornPickPlace(), structure_of(jobs[0].draw, False)), count))
    results = dict(run_episodes(envs, [BehindTheCamera(checkpoint)], jobs, detail="signals"))
    for job in jobs:
        outcome = results[job.id]
        assert isinstance(outcome, TracedOutcome), outcome
        yield job.draw, outcome


def symptom(outcome: TracedOutcome) -> str | None:
    """What an operator would see of a failure."""
    if outcome.success:
        return None
    return (
        "grip_loss"
        if outcome.drops
        else "collision"
        if outcome.contacts
        else "missed_grasp"
        if outcome.progress < 0.5
        else "misplacement"
    )


def trials(
    checkpoints: Sequence[Checkpoint], strata: Mapping[str, Faults] = STRATA, seed: str = ""
) -> Iterator[dict[str, object]]:
    number = 0
    for checkpoint in checkpoints:
        for stratum, faults in strata.items():
            for _, outcome in operate(checkpoint, stratum + seed, faults, TRIALS_PER_STRATUM):
                number += 1
                yield {
                    "trial_id": number,
                    "time": (START + timedelta(minutes=2 * number)).isoformat(),
                    "checkpoint": checkpoint.name,
                    "stratum": stratum,
                    "success": "yes" if outcome.success else "no",
                    "failure_code": symptom(outcome),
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


def shift_log(
    checkpoint: Checkpoint, name: str, faults: Faults, cycles: int, commands: bool = False
) -> list[dict[str, object]]:
    """What a cell logs at each tick: what the policy saw and did, the joints, the scale on its feeder, and its flags.

    A cycle ends at its first drop or contact. Nothing in the log names the fault. `commands` adds the joints' targets.
    """
    rows, rng = list[dict[str, object]](), np.random.default_rng(derive_seed("log", name))
    for cycle, (drawn, outcome) in enumerate(operate(checkpoint, name, faults, cycles)):
        signals = {key: outcome.trace[key] for key in (*checkpoint.manifest.takes, SENT)}
        signals["part_pos"] = signals["part_pos"] + CAMERA_OFFSET_M
        events = outcome.trace[EVENT_COUNTS][: len(signals[SENT]), :2] > 0
        last = int(events.any(axis=1).argmax()) if events.any() else len(events) - 1
        flag = ("collision" if events[last, 1] else "grip_loss") if events.any() else symptom(outcome)
        mass_kg = next((fault.values["mass_kg"] for fault in drawn.faults if fault.name == "payload"), PART_KG)
        weighed_kg = round(mass_kg * rng.normal(1.0, 0.02), 3)
        targets = PickPlace().control(outcome.trace["joint_pos"][: last + 1], signals[SENT][: last + 1])[
            :, : 6 * commands
        ]
        for tick in range(last + 1):
            time = START + timedelta(days=30, seconds=8 * cycle + tick * PickPlace.spec.period_s)
            rows.append(
                {"time": time.isoformat(timespec="milliseconds"), "robot": name, "episode": cycle}
                | {"checkpoint": checkpoint.name, "origin": "synthetic", "payload_kg": weighed_kg}
                | {
                    f"policy.{key}.{i}": f"{v:.6f}"
                    for key, values in signals.items()
                    for i, v in enumerate(values[tick])
                }
                | {
                    f"actual_q_{i}": f"{v + rng.normal(0, 2e-5):.6f}"
                    for i, v in enumerate(outcome.trace["joint_pos"][tick])
                }
                | {f"target_q_{i}": f"{v:.6f}" for i, v in enumerate(targets[tick])}
                | {kind: int(tick == last and kind == flag) for kind in FLAGS}
            )
    return rows


def write(path: Path, rows: list[dict[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(inbox: Path) -> None:
    checkpoints = read_checkpoints(CHECKOUT)
    inbox.mkdir(parents=True, exist_ok=True)
    write(inbox / "synthetic-trials.csv", list(trials(checkpoints)))
    write(inbox / "synthetic-incidents.csv", list(incidents(next(c for c in checkpoints if c.name == "current"))))
    print(f"Wrote the trials and the incidents in {inbox}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "inbox")
