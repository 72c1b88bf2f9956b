"""The table that a robot logs. It has only what the robot knows: what the policy saw and sent, and its flags."""

import csv
import hashlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from plain_fleet.cases import Case
from plain_fleet.cause import Cause
from plain_fleet.episode import Episode, run_episode
from plain_fleet.robots import PERIOD_S, SUCCESS, Robot

OPERATOR_STOP = "emergency_stop"
"""The flag that ends a control's log, so that a healthy episode too becomes an incident."""
_FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)
_MINUTES_IN_A_MONTH = 30 * 24 * 60


class UnfitCaseError(Exception):
    """A case's cause is not what makes its robot fail."""


def run_case(case: Case, robot: Robot) -> Episode:
    """Return the case's episode, after checking that it fails with its cause and succeeds without."""
    healthy = run_episode(robot, Cause(), case.seed, case.speed_m_s, is_rough=case.is_rough)
    if healthy.result != SUCCESS:
        raise UnfitCaseError(f"{case.name} ends as {healthy.result} without its cause. Choose another seed.")
    if case.kind == "control":
        return Episode(healthy.ticks, OPERATOR_STOP)

    episode = run_episode(robot, case.cause, case.seed, case.speed_m_s, is_rough=case.is_rough)
    if episode.result not in robot.failures:
        raise UnfitCaseError(
            f"{case.name} ends as {episode.result}, and must end as {' or '.join(robot.failures)}. "
            "Choose another size or seed."
        )
    return episode


def serial_number(case: Case) -> int:
    """Return the number of the case's unit. It stands for the case in the log, where the name would tell the cause."""
    return int(hashlib.sha256(case.name.encode()).hexdigest(), 16) % 1_000_000


def write_log(path: Path, case: Case, robot: Robot, episode: Episode) -> None:
    """Write a CSV file with a row for each control tick. The flag of the failure rises in the last row."""
    serial = serial_number(case)
    started = _FIRST_DAY + timedelta(minutes=serial % _MINUTES_IN_A_MONTH)
    labels = {
        "robot": f"{case.robot}-{serial:06d}",
        "episode": "1",
        "task": robot.task,
        "checkpoint": robot.checkpoint,
        "origin": "synthetic",
    }
    signals = [f"policy.{name}.{index}" for name, values in episode.ticks[0].items() for index in range(len(values))]
    flags = [*robot.failures, OPERATOR_STOP]

    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["time", *labels, *signals, *flags])
        for index, tick in enumerate(episode.ticks):
            time = (started + timedelta(seconds=index * PERIOD_S)).isoformat(timespec="milliseconds")
            values = np.concatenate(list(tick.values()), dtype=np.float32)
            is_last = index == len(episode.ticks) - 1
            raised = [int(is_last and flag == episode.result) for flag in flags]
            table.writerow([time, *labels.values(), *map(str, values), *raised])
