"""A scenario's drawn values as a point of a standard normal space.

Each value is its distribution's quantile at the normal's share, so standard normal points give exactly the scenario's
distribution, whether that is a range or a choice. All else that is random in an episode stays with its seed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simgate.faults.base import Draw, FaultDraw
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import Distribution

_HIGHEST_SHARE = 1 - 2**-53


@dataclass(frozen=True)
class ScenarioSpace:
    """Has an axis for each value that varies, and for each choice among shapes or wordings."""

    scenario: Scenario

    @property
    def dimensions(self) -> int:
        specs = self.scenario.fault_specs
        values = sum(_varies(distribution) for spec in specs for distribution in spec.values.values())
        return values + sum(len(spec.options) > 1 for spec in specs)

    def draw_at(self, point: Sequence[float], seed: int) -> Draw:
        """Return the episode that has the point's values."""
        shares = (min(0.5 * math.erfc(-coordinate / math.sqrt(2)), _HIGHEST_SHARE) for coordinate in point)
        faults = tuple(_draw_fault(spec, shares) for spec in self.scenario.fault_specs)
        return Draw(seed, faults, self.scenario.time_limit_s)

    def describe(self, draw: Draw) -> str:
        """Name the values that vary, as the draw has them."""
        parts = []
        for spec, fault in zip(self.scenario.fault_specs, draw.faults, strict=True):
            varying = {key: fault.values[key] for key, distribution in spec.values.items() if _varies(distribution)}
            if spec.name == PARAMETER:
                parts += [f"{spec.target} {value:.4g}" for value in varying.values()]
                continue
            details = [f"{key} {value:.4g}" for key, value in varying.items()]
            if len(spec.options) > 1:
                details.append(f"option {spec.options.index(fault.option) + 1}")
            if details:
                parts.append(f"{spec.name} on {spec.label}: {', '.join(details)}")
        return "; ".join(parts)


def _varies(distribution: Distribution) -> bool:
    low, high = distribution.bounds
    return low < high


def _draw_fault(spec: FaultSpec, shares: Iterator[float]) -> FaultDraw:
    values = {}
    for key, distribution in spec.values.items():
        values[key] = distribution.quantile(next(shares) if _varies(distribution) else 0.5)
    option = ""
    if spec.options:
        share = next(shares) if len(spec.options) > 1 else 0.0
        option = spec.options[int(share * len(spec.options))]
    return FaultDraw(spec.name, spec.target, values, spec.after, option, spec.nth)
