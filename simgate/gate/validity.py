"""How far a simulator deserves belief: how well its success rates predict the real ones, task by task."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from simgate.settings import CorrelationSettings
from simgate.stats import correlation
from simgate.storage import Part, Record
from simgate.text import count

CONFIDENCE = 0.95
"""Of the one-sided bound on Pearson's r."""

Level = Literal["gate", "smoke-test", "unknown"]


class Point(Part):
    """One checkpoint's success rate on hardware and in the simulator."""

    policy: str
    real_success: float
    sim_success: float
    real_trials: int | None = None
    sim_trials: int | None = None


class Cell(Part):
    """One checkpoint in one stratum. Each pair is the successes and the count."""

    checkpoint: str
    stratum: str
    sim: tuple[int, int]
    real: tuple[int, int]


class TaskValidity(Part):
    task: str
    n: int
    pearson: float | None
    pearson_lower: float | None
    spearman: float | None
    kendall: float | None
    mmrv: float | None
    gap: float | None
    """The mean of sim less real."""
    level: Level
    reason: str
    undefined: dict[str, str]
    """Why each statistic that is null has no value."""
    points: tuple[Point, ...]
    cells: tuple[Cell, ...] = ()
    strata: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By checkpoint: why it is no point."""
    in_error: tuple[str, ...] = ()
    """Checkpoints that have trials, and whose episodes ended in errors."""
    synthetic: bool = False


class Validity(Record):
    tasks: tuple[TaskValidity, ...]

    def of_task(self, task: str) -> TaskValidity:
        return next(found for found in self.tasks if found.task == task)


def assess(task: str, points: Sequence[Point], settings: CorrelationSettings) -> TaskValidity:
    real, sim = (np.array([getattr(point, name) for point in points]) for name in ("real_success", "sim_success"))
    n, pearson = len(points), correlation.pearson(real, sim)
    values = {
        "pearson": pearson,
        "pearson_lower": None if pearson is None else correlation.fisher_lower_bound(pearson, n, CONFIDENCE),
        "spearman": correlation.spearman(real, sim),
        "kendall": correlation.kendall(real, sim),
        "mmrv": correlation.mmrv(real, sim),
        "gap": float(np.mean(sim - real)) if n else None,
    }
    if n < 2:
        why = f"there {'is' if n else 'are'} {count(n, 'checkpoint')} to compare"
    elif pearson is None:
        why = f"every checkpoint has the same rate {'on hardware' if np.ptp(real) == 0 else 'in the simulator'}"
    else:
        why = "Fisher's bound takes 4 checkpoints"
    level, reason = _level(n, values, why, settings)
    undefined = {name: why for name, value in values.items() if value is None}
    return TaskValidity.model_validate(
        {"task": task, "n": n, "level": level, "reason": reason, "undefined": undefined, "points": points, **values}
    )


def _level(n: int, values: dict[str, float | None], why: str, settings: CorrelationSettings) -> tuple[Level, str]:
    if n < settings.least_checkpoints:
        return "unknown", f"it takes {settings.least_checkpoints} checkpoints with both results, and has {n}"
    bound, spearman, mmrv = values["pearson_lower"], values["spearman"], values["mmrv"]
    if bound is None or spearman is None or mmrv is None:
        return "smoke-test", why
    tests = (
        (
            "the Pearson bound",
            bound,
            bound - settings.pearson_lower_at_least,
            f"below {settings.pearson_lower_at_least:g}",
        ),
        ("Spearman", spearman, spearman - settings.spearman_at_least, f"below {settings.spearman_at_least:g}"),
        ("MMRV", mmrv, settings.mmrv_at_most - mmrv, f"above {settings.mmrv_at_most:g}"),
    )
    # Five checkpoints can give a Spearman of exactly 0.7, which rounding must not fail.
    missed = [f"{name} is {value:.3f}, {limit}" for name, value, room, limit in tests if room < -1e-12]
    if missed:
        return "smoke-test", f"over {n} checkpoints {', and '.join(missed)}"
    return "gate", f"over {n} checkpoints {', '.join(f'{name} is {value:.3f}' for name, value, _, _ in tests)}"
