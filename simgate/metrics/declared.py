"""What a metric is, and the ones that simgate has ready."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from simgate.errors import InputError, suggest

Better = Literal["lower", "higher"]
Reduction = Literal["mean", "rms", "max", "min", "sum", "integral", "last"]
"""How an episode's ticks make one number. `integral` is the sum times the control period."""

PROGRESS = "progress"
TIME_TO_SUCCESS = "time_to_success_s"
"""These two follow from an episode's outcome, so no task has to declare them."""
TRACKING_ERROR = "tracking_error"


@dataclass(frozen=True)
class Metric:
    unit: str
    better: Better
    reduce: Reduction
    low: float = 0.0
    high: float = 0.0
    """The range that an episode's value lies in. The bounds on a mean rest on it."""
    ready_made: str = ""
    """The one of READY_MADE that measures it. Empty where the task's own code does."""
    actual: str = ""
    target: str = ""
    """For a ready-made tracking error: the two observations whose distance it is."""


READY_MADE = {
    TRACKING_ERROR: Metric("", "lower", "mean"),
    "mechanical_energy": Metric("J", "lower", "integral"),
    "mechanical_power": Metric("W", "lower", "mean"),
    "peak_torque": Metric("N m", "lower", "max"),
    "jerk": Metric("rad/s³", "lower", "rms"),
    "foot_slip": Metric("m", "lower", "integral"),
}
"""All but the first need a MuJoCo model."""


def declared_metrics(binding: Mapping[str, Any], provided: Collection[str] = ()) -> dict[str, Metric]:
    """Read a task's `metrics`. `provided` are those that its code returns, which go before a ready-made one."""
    return {name: _metric(name, keys, provided) for name, keys in binding.get("metrics", {}).items()}


def _metric(name: str, keys: Mapping[str, Any], provided: Collection[str]) -> Metric:
    is_own = name in provided or keys["signal"] or (name == TRACKING_ERROR and not keys["actual"])
    ready_made = keys["use"] or (name if name in READY_MADE and not is_own else "")
    if ready_made and ready_made not in READY_MADE:
        raise InputError(f"metrics.{name}.use: there is no metric '{ready_made}'. {suggest(ready_made, READY_MADE)}")
    usual = READY_MADE.get(ready_made or name)
    better = keys["better"] or (usual and usual.better)
    if not better:
        raise InputError(f"metrics.{name}: say which is better, with `better: lower` or `better: higher`.")
    if not ready_made:
        usual = None
    _check_options(name, ready_made, keys)
    low, high = keys["range"]
    return Metric(
        unit=keys["unit"] or (usual.unit if usual and keys["reduce"] in (None, usual.reduce) else ""),
        better=better,
        reduce=keys["reduce"] or (usual.reduce if usual else "mean"),
        low=low,
        high=high,
        ready_made=ready_made,
        actual=keys["actual"],
        target=keys["target"],
    )


def _check_options(name: str, ready_made: str, keys: Mapping[str, Any]) -> None:
    needed = {TRACKING_ERROR: ("actual", "target"), "foot_slip": ("feet",)}.get(ready_made, ())
    for key in ("actual", "target", "feet"):
        if key in needed and not keys[key]:
            raise InputError(f"metrics.{name}: {ready_made} needs `{key}`.")
        if key not in needed and keys[key]:
            raise InputError(f"metrics.{name}.{key}: {ready_made or 'a metric of your own'} does not take this key.")
    if ready_made and keys["signal"]:
        raise InputError(f"metrics.{name}: give it `use` or `signal`, and not both.")
