"""Write logs of units of the plain fleet whose delay, gains, offsets and backlash are known. Run it in benchmarks/.

Each unit gets FOLDER/NAME.csv, with its joints' targets and angles beside the policy's signals, and NAME.json.
"""

import argparse
import csv
import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import mujoco
import numpy as np
from plain_fleet.cases import Case
from plain_fleet.cause import Cause
from plain_fleet.episode import Episode, run_episode
from plain_fleet.hardware import ENCODER_NOISE_RAD, ENCODER_STEP_RAD, Hardware
from plain_fleet.listed_causes import WornGearbox
from plain_fleet.logs import write_log
from plain_fleet.robots import ROBOTS, TIMESTEP_S, Floats, Robot, Signals

LONGEST_EXTRA_DELAY_S = 0.02
WEAK_SHARES = (0.6, 0.9)
OFFSETS_RAD = (0.03, 0.06)
BACKLASH_RAD = (0.03, 0.06)


@dataclass
class Wear(Cause):
    """A late bus, one weak servo, one slipped encoder and one worn gearbox. A new unit has none of them."""

    delay_s: float = 0.0
    gains: dict[str, float] = field(default_factory=dict)
    offsets_rad: dict[str, float] = field(default_factory=dict)
    backlash_rad: dict[str, float] = field(default_factory=dict)

    @classmethod
    def draw(cls, joints: list[str], seed: int) -> "Wear":
        """Return no wear, all but the backlash, or all of it, in turn as the seed counts up."""
        if seed % 3 == 0:
            return cls()
        rng = np.random.default_rng(seed)
        weak, slipped, worn = map(str, rng.choice(joints, 3, replace=False))
        return cls(
            delay_s=rng.uniform(0, LONGEST_EXTRA_DELAY_S),
            gains={weak: rng.uniform(*WEAK_SHARES)},
            offsets_rad={slipped: rng.choice([-1, 1]) * rng.uniform(*OFFSETS_RAD)},
            backlash_rad={worn: rng.uniform(*BACKLASH_RAD)} if seed % 3 == 2 else {},
        )

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        for joint, width_rad in self.backlash_rad.items():
            WornGearbox(joint, width_rad).edit_model(spec)

    def begin(self, hardware: Hardware) -> None:
        for joint, share in self.gains.items():
            hardware.stiffness[hardware.joint(joint)] *= share
        for joint, offset_rad in self.offsets_rad.items():
            hardware.encoder_offsets_rad[hardware.joint(joint)] += offset_rad

    def command_delay_s(self, hardware: Hardware) -> float:
        return self.delay_s


def true_values(robot: Robot, wear: Wear, seed: int) -> dict[str, dict[str, float]]:
    """Return each joint's true values, with the unit's own tolerances in them."""
    spec = robot.load_spec()
    wear.edit_model(spec)
    hardware = Hardware(robot, spec, seed)
    wear.begin(hardware)
    nominal_stiffness, _, _ = robot.servos(hardware.model)
    delay_s = round((hardware.latency_s + wear.delay_s) / TIMESTEP_S) * TIMESTEP_S  # It arrives at a physics step.
    return {
        joint: {
            "delay_s": delay_s,
            "gain": hardware.stiffness[index] / nominal_stiffness[index],
            "offset": hardware.encoder_offsets_rad[index],
            "backlash": wear.backlash_rad.get(joint, 0.0),
            "noise": math.hypot(ENCODER_NOISE_RAD, ENCODER_STEP_RAD / math.sqrt(12)),
        }
        for index, joint in enumerate(hardware.joint_names)
    }


def add_joint_columns(path: Path, robot: Robot, joints: list[str], episode: Episode) -> None:
    """Add each joint's target and angle to a log. An observed angle may count from the home pose."""

    def angles_rad(tick: Signals) -> Floats:
        return tick["joint_angles"] + robot.home_rad if robot.feet else tick["joint_angles"]

    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*header, *(f"{role}.{joint}" for role in ("command", "position") for joint in joints)])
        for row, tick in zip(rows, episode.ticks, strict=True):
            table.writerow([*row, *robot.joint_targets(tick["action"]).round(6), *angles_rad(tick).round(6)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", type=Path, help="the folder with the subfolders t1 and go2")
    parser.add_argument("folder", type=Path)
    parser.add_argument("robot", choices=ROBOTS)
    parser.add_argument("seeds", nargs="+", type=int)
    arguments = parser.parse_args()

    robot = ROBOTS[arguments.robot](arguments.policies)
    joints = [actuator.target for actuator in robot.load_spec().actuators]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for seed in arguments.seeds:
        load_bearing = joints[-12:]  # A walker's legs, or all of an arm.
        wear = Wear.draw(load_bearing, seed)
        case = Case(f"{arguments.robot}-{seed}", arguments.robot, wear, seed)
        episode = run_episode(robot, wear, seed)
        path = arguments.folder / f"{case.name}.csv"
        write_log(path, case, robot, episode)
        add_joint_columns(path, robot, joints, episode)
        path.with_suffix(".json").write_text(json.dumps(true_values(robot, wear, seed)))
        print(f"{case.name}: {episode.result} at {episode.duration_s:.2f} s")


if __name__ == "__main__":
    main()
