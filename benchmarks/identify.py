"""See how well `simgate identify` measures loaded joints, on units of the plain fleet whose true values are known."""

import argparse
import json
import math
import resource
import statistics
import sys
from pathlib import Path
from typing import Any

from causes import CHECKOUT, HERE, Bench
from harness import SIMGATE, run_timed
from plain_fleet.robots import ROBOTS

QUANTITIES = ("delay_s", "gain", "offset", "backlash", "noise")
PLANTED = {"gain": (0.0, 0.94), "offset": (0.02, math.inf), "backlash": (0.02, math.inf)}
"""The sizes that only a unit's wear reaches, and not its tolerances."""
IDEAL = {"gain": 1.0, "offset": 0.0, "backlash": 0.0}

Joint = dict[str, Any]
"""One of `joints` in the command's JSON, with the true values under `truth`."""


def identify_units(bench: Bench, robot: str, seeds: list[int]) -> list[Joint]:
    """Log and identify the units that have no saved answer yet, and return the replayed joints of all."""
    logs = bench.folder / "units"
    python = bench.torch_python if robot == "go2" else sys.executable
    workspace = bench.folder / robot
    if not workspace.exists():
        bench.make_workspace(robot, workspace)
    missing = [str(seed) for seed in seeds if not (logs / f"{robot}-{seed}.json").exists()]
    if missing:
        run_timed(python, "known_units.py", bench.policies, logs, robot, *missing, cwd=HERE)

    joints = []
    for seed in seeds:
        log = logs / f"{robot}-{seed}.csv"
        saved = log.with_suffix(".answer.json")
        if not saved.exists():
            before_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            answer = run_timed(SIMGATE, "identify", log, "--json", cwd=workspace).json()
            cpu_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before_s
            saved.write_text(json.dumps(answer | {"cpu_s": cpu_s}))
        answer = json.loads(saved.read_text())
        truths = {name.lower(): values for name, values in json.loads(log.with_suffix(".json").read_text()).items()}
        replayed = [joint for joint in answer["joints"] if joint["method"] == "model"]
        print(f"{log.stem}: {len(replayed)} joints replayed, {answer['cpu_s']:.0f} CPU-s")
        joints += [joint | {"truth": truths[joint["name"].lower()]} for joint in replayed]
    return joints


def summarise(joints: list[Joint], quantity: str) -> str:
    """Say how often a quantity was measured, how near the truth, and how often a fault was found or invented."""
    if quantity == "delay_s":
        joints = list({joint["robot"]: joint for joint in joints}.values())
    measured = [joint for joint in joints if joint[quantity] is not None]

    def covers(joint: Joint, value: float) -> bool:
        low, high = joint["intervals"][quantity]
        return bool(low <= value <= high)

    text = f"{quantity:<9} {len(measured)} of {len(joints)} measured"
    if measured:
        covered = sum(covers(joint, joint["truth"][quantity]) for joint in measured)
        error = statistics.median(abs(joint[quantity] - joint["truth"][quantity]) for joint in measured)
        width = statistics.median(
            joint["intervals"][quantity][1] - joint["intervals"][quantity][0] for joint in measured
        )
        text += f", {covered} in the interval, median error {error:.2g}, median width {width:.2g}"
    if quantity in PLANTED:
        low, high = PLANTED[quantity]
        worn = [joint for joint in joints if low <= abs(joint["truth"][quantity]) <= high]
        flagged = [joint for joint in measured if not covers(joint, IDEAL[quantity])]
        sound = [joint for joint in flagged if joint not in worn]
        invented = sum(not covers(joint, joint["truth"][quantity]) for joint in sound)
        text += f"; {len(flagged) - len(sound)} of {len(worn)} worn joints found, {invented} invented"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", type=Path, help="the folder with the subfolders t1 and go2")
    parser.add_argument("folder", type=Path, help="where the logs and the answers are kept")
    parser.add_argument("--robot", choices=ROBOTS, nargs="+", default=list(ROBOTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(100, 106)))
    parser.add_argument("--torch-python", type=Path, default=CHECKOUT / ".venv-isaac" / "bin" / "python")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.folder.resolve(), arguments.policies.resolve(), arguments.torch_python.absolute())
    joints = {robot: identify_units(bench, robot, arguments.seeds) for robot in arguments.robot}
    joints["all"] = [joint for robot_joints in joints.values() for joint in robot_joints]
    for robot, robot_joints in joints.items():
        print(f"\n{robot}")
        for quantity in QUANTITIES:
            print(summarise(robot_joints, quantity))


if __name__ == "__main__":
    main()
