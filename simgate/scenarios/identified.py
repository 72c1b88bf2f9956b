"""Replace a scenario's `identified` values by distributions, from what the fleet's pinned fits measured."""

from collections.abc import Callable
from dataclasses import replace

from simgate.faults.base import Quantity
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import Distribution, Identified, Normal, Uniform
from simgate.tasks.spec import TaskSpec

MeasuredRange = Callable[[str, str], tuple[float | None, float, float]]
"""Takes a task and a measured quantity, and returns (centre, low, high). With no measurement, the centre is None."""


def resolve_identified(scenario: Scenario, task: TaskSpec, measured: MeasuredRange) -> Scenario:
    """Return the scenario with a distribution in place of each `identified` value."""
    specs = []
    for spec in scenario.faults:
        values = dict(spec.values)
        for key, value in spec.values.items():
            quantity = task.quantity(spec.name, key)
            if isinstance(value, Identified):
                centre, low, high = measured(scenario.task, quantity.measured or "")
                values[key] = _fleet_distribution(centre, low, high, value.spread, quantity)
        specs.append(replace(spec, values=values))
    if tuple(specs) == scenario.faults:
        return scenario
    resolved = scenario.model_copy(update={"faults": tuple(specs)})
    return Scenario.of(task, **resolved.model_dump())  # A copy is not validated, so parse it again.


def _fleet_distribution(centre: float | None, low: float, high: float, spread: float, valid: Quantity) -> Distribution:
    """Return a distribution over the measured range, widened about its centre by the factor `spread`."""

    def round_and_clip(value: float) -> float:
        return min(max(_to_four_figures(value), valid.low), valid.high)

    if centre is None:
        return Uniform((round_and_clip(low), round_and_clip(high)))
    low = round_and_clip(centre - spread * (centre - low))
    high = round_and_clip(centre + spread * (high - centre))
    if low == high:
        return Uniform((low, high))
    # The farthest robot lies two standard deviations out, so it is drawn now and then.
    std = _to_four_figures(max(centre - low, high - centre) / 2)
    return Normal(round_and_clip(centre), std, (low, high))


def _to_four_figures(value: float) -> float:
    return float(f"{value:.4g}")
