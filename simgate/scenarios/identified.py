"""Give the values that a scenario leaves to the fleet's pinned fits."""

from collections.abc import Callable
from dataclasses import replace

from simgate.faults.base import Quantity
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import Distribution, Identified, Normal, Uniform
from simgate.tasks.spec import TaskSpec

Measured = Callable[[str, str], tuple[float | None, float, float]]
"""From a task and a measured quantity to its centre and range. Where nothing has measured it, there is no centre."""


def as_identified(scenario: Scenario, task: TaskSpec, measured: Measured) -> Scenario:
    def settled(spec: FaultSpec, key: str) -> Distribution:
        value, quantity = spec.values[key], task.quantity(spec.name, key)
        if not isinstance(value, Identified):
            return value
        return _around(*measured(scenario.task, quantity.measured or ""), value.spread, quantity)

    specs = tuple(replace(spec, values={key: settled(spec, key) for key in spec.values}) for spec in scenario.faults)
    if specs == scenario.faults:
        return scenario
    return Scenario.of(task, **scenario.model_copy(update={"faults": specs}).model_dump())


def _around(centre: float | None, low: float, high: float, spread: float, valid: Quantity) -> Distribution:
    def inside(value: float) -> float:
        return min(max(float(f"{value:.4g}"), valid.low), valid.high)

    if centre is None:
        return Uniform((inside(low), inside(high)))
    low, high = inside(centre - spread * (centre - low)), inside(centre + spread * (high - centre))
    if low == high:
        return Uniform((low, high))
    # The farthest robot lies two standard deviations out, so it is drawn now and then.
    return Normal(inside(centre), float(f"{max(centre - low, high - centre) / 2:.4g}"), (low, high))
