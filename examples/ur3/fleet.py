"""The stand-in fleet, which makes the example's synthetic trials, incidents and logs.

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
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.traces import EVENT_COUNTS, SENT, TracedOutcome
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import parse_faults
from simgate.search.candidate_causes import merge_faults
from simgate.system.hashing import derive_seed
from simgate.tasks.batched import build_task
from simgate.tasks.causes import between
from simgate.tasks.scene import Joint
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3.cell import PART_KG
from simgate.zoo.ur3.pick_place import PickPlace

Faults = Mapping[str, Mapping[str, object]]
Row = dict[str, object]

HERE = Path(__file__).parent
CHECKOUT = WorkspaceFolder(HERE.resolve().parents[1])
"""The project's root folder is a workspace, which contains this example."""

START = datetime(2025, 3, 3, 8, tzinfo=UTC)
TRIALS_PER_STRATUM = 20
CYCLES_PER_SHIFT = 40
CYCLE_PERIOD_S = 8
ARM_JOINTS = 6
CAMERA_OFFSET_M = np.array([0.002, -0.0015, 0.0])
ENCODER_NOISE_RAD = 2e-5
SCALE_NOISE = 0.02
"""The standard deviation of the feeder's scale, as a share of the mass."""

PERMANENT_FAULTS: Faults = {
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
"""The conditions that the checkpoint `current` meets on the floor, which cause its incidents."""
MEASURED_QUANTITIES = {
    "payload_kg": ("payload", "mass_kg"),
    "obstacle_height_m": ("obstacle", "height_m"),
    "latency_s": ("command_latency", "seconds"),
}
"""The columns of an incident report that the cell can measure, each with its fault and that fault's quantity."""
FLAGS = ("grip_loss", "collision", "missed_grasp", "misplacement")
"""The ways in which a cycle can fail. Each is a column of the log."""


def _worn(joint: Joint) -> Joint:
    effort_share = 0.9 if joint.group == "gripper" else 1
    return replace(joint, stiffness=0.9 * joint.stiffness, effort=effort_share * joint.effort)


class WornPickPlace(PickPlace):
    """The task with softer servos, a weaker gripper and springier contacts."""

    scene = replace(
        PickPlace.scene,
        joints=tuple(_worn(joint) for joint in PickPlace.scene.joints),
        solver=replace(PickPlace.scene.solver, contact_time_s=0.012),
    )


class MiscalibratedPolicy:
    """A checkpoint's policy, which sees the part through a camera whose calibration is off."""

    stateful = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._policy = load_policy(checkpoint.policy_spec(CHECKOUT))

    def reset(self, slot: int, seed: int) -> None:
        self._policy.reset(slot, seed)

    def act(self, slots: Ints, observations: Observations) -> Floats:
        part_pos = observations["part_pos"] + CAMERA_OFFSET_M
        return self._policy.act(slots, observations | {"part_pos": part_pos})


def run_cycles(checkpoint: Checkpoint, name: str, faults: Faults, count: int) -> Iterator[tuple[Draw, TracedOutcome]]:
    """Run `count` cycles in the worn cell, and yield each one's draw and outcome. `name` chooses the seeds."""
    fault_specs = merge_faults(
        parse_faults(dict(PERMANENT_FAULTS), PickPlace.spec),
        parse_faults(dict(faults), PickPlace.spec),
    )
    episodes = []
    for index in range(count):
        seed = derive_seed("stand-in fleet", checkpoint.name, name, index)
        episodes.append(QueuedEpisode(index, 0, draw_episode(fault_specs, seed)))

    uses_images = False
    task = build_task(WornPickPlace(), structure_of(episodes[0].draw, uses_images))
    env = MujocoBatchedEnv(BatchedStepper(task, count))
    outcomes = dict(run_episodes(env, [MiscalibratedPolicy(checkpoint)], episodes, recording="signals"))
    for episode in episodes:
        outcome = outcomes[episode.id]
        assert isinstance(outcome, TracedOutcome), outcome
        yield episode.draw, outcome


def failure_code(outcome: TracedOutcome) -> str | None:
    """Return the one of FLAGS that an operator would write down, or None for a success."""
    if outcome.success:
        return None
    if outcome.drops:
        return "grip_loss"
    if outcome.contacts:
        return "collision"
    if outcome.progress < 0.5:
        return "missed_grasp"
    return "misplacement"


def run_trials(checkpoints: Sequence[Checkpoint], strata: Mapping[str, Faults] = STRATA, seed: str = "") -> list[Row]:
    """Run each checkpoint in each stratum, and return the rows of a trial sheet."""
    rows: list[Row] = []
    for checkpoint in checkpoints:
        for stratum, faults in strata.items():
            for _, outcome in run_cycles(checkpoint, stratum + seed, faults, TRIALS_PER_STRATUM):
                number = len(rows) + 1
                row: Row = {
                    "trial_id": number,
                    "time": (START + timedelta(minutes=2 * number)).isoformat(),
                    "checkpoint": checkpoint.name,
                    "stratum": stratum,
                    "success": "yes" if outcome.success else "no",
                    "failure_code": failure_code(outcome),
                    "origin": "synthetic",
                }
                rows.append(row)
    return rows


def run_shifts(checkpoint: Checkpoint) -> list[Row]:
    """Run the checkpoint through SHIFTS, and return an incident report for each cycle with a drop or a contact."""
    reports: list[Row] = []
    for shift, faults in SHIFTS.items():
        for cycle_draw, outcome in run_cycles(checkpoint, shift, faults, CYCLES_PER_SHIFT):
            if not (outcome.drops or outcome.contacts):
                continue
            number = len(reports) + 1
            event = "Dropped the part" if outcome.drops else "Struck the cell"
            report: Row = {
                "incident_id": f"F-{number:03}",
                "time": (START + timedelta(days=7, hours=5 * number)).isoformat(),
                "robot": f"cell-{1 + number % 3}",
                "checkpoint": checkpoint.name,
                "type": "grip_loss" if outcome.drops else "collision",
                "severity": "minor" if outcome.drops else "moderate",
                "description": f"{event}, with {shift}.",
                **_measurements(cycle_draw, faults),
                "origin": "synthetic",
            }
            reports.append(report)
    return reports


def _measurements(cycle_draw: Draw, shift_faults: Faults) -> Row:
    """Return the columns of MEASURED_QUANTITIES. One is empty unless its fault is among the shift's."""
    values = {fault.name: fault.values for fault in cycle_draw.faults if fault.name in shift_faults}
    columns: Row = {}
    for column, (fault, quantity) in MEASURED_QUANTITIES.items():
        columns[column] = round(values[fault][quantity], 3) if fault in values else ""
    return columns


def shift_log(checkpoint: Checkpoint, robot: str, faults: Faults, cycles: int, commands: bool = False) -> list[Row]:
    """Run some cycles, and return the cell's log, with a row for each tick.

    A row has what the policy saw and did, the joints, the reading of the feeder's scale, and the flags. `commands` adds
    the joints' targets. A cycle ends at its first drop or contact. Nothing in the log names the fault.
    """
    rows = []
    rng = np.random.default_rng(derive_seed("log", robot))
    for cycle, (cycle_draw, outcome) in enumerate(run_cycles(checkpoint, robot, faults, cycles)):
        signals = {name: outcome.trace[name] for name in (*checkpoint.manifest.observation_names, SENT)}
        signals["part_pos"] = signals["part_pos"] + CAMERA_OFFSET_M
        last_tick, raised_flag = _end_of_cycle(outcome)
        joint_pos = outcome.trace["joint_pos"][: last_tick + 1]
        joint_targets = PickPlace().control(joint_pos, signals[SENT][: last_tick + 1])
        weighed_kg = round(_part_mass_kg(cycle_draw) * rng.normal(1.0, SCALE_NOISE), 3)

        for tick in range(last_tick + 1):
            time = START + timedelta(days=30, seconds=CYCLE_PERIOD_S * cycle + tick * PickPlace.spec.period_s)
            row: Row = {
                "time": time.isoformat(timespec="milliseconds"),
                "robot": robot,
                "episode": cycle,
                "checkpoint": checkpoint.name,
                "origin": "synthetic",
                "payload_kg": weighed_kg,
            }
            for name, values in signals.items():
                row.update(_numbered_columns(f"policy.{name}.", values[tick]))
            encoder_noise = rng.normal(0, ENCODER_NOISE_RAD, len(joint_pos[tick]))
            row.update(_numbered_columns("actual_q_", joint_pos[tick] + encoder_noise))
            if commands:
                row.update(_numbered_columns("target_q_", joint_targets[tick, :ARM_JOINTS]))
            for flag in FLAGS:
                row[flag] = int(tick == last_tick and flag == raised_flag)
            rows.append(row)
    return rows


def _end_of_cycle(outcome: TracedOutcome) -> tuple[int, str | None]:
    """Return the last tick that the cell logs, and the flag that it raises there, if any."""
    ticks = len(outcome.trace[SENT])
    event_counts = outcome.trace[EVENT_COUNTS][:ticks]
    has_dropped = event_counts[:, 0] > 0
    has_collided = event_counts[:, 1] > 0
    has_stopped = has_dropped | has_collided
    if not has_stopped.any():
        return len(event_counts) - 1, failure_code(outcome)
    tick = int(has_stopped.argmax())
    return tick, "collision" if has_collided[tick] else "grip_loss"


def _part_mass_kg(cycle_draw: Draw) -> float:
    for fault in cycle_draw.faults:
        if fault.name == "payload":
            return fault.values["mass_kg"]
    return PART_KG


def _numbered_columns(prefix: str, values: Floats) -> Row:
    return {f"{prefix}{index}": f"{value:.6f}" for index, value in enumerate(values)}


def write(path: Path, rows: list[Row]) -> None:
    """Write the rows as a CSV file, with the columns of the first."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(inbox: Path) -> None:
    """Write the trials of every checkpoint, and the incidents of `current`, into the inbox."""
    checkpoints = read_checkpoints(CHECKOUT)
    inbox.mkdir(parents=True, exist_ok=True)
    write(inbox / "synthetic-trials.csv", run_trials(checkpoints))
    current = next(checkpoint for checkpoint in checkpoints if checkpoint.name == "current")
    write(inbox / "synthetic-incidents.csv", run_shifts(current))
    print(f"Wrote the trials and the incidents in {inbox}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "inbox")
