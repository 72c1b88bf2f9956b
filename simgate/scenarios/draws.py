"""From a scenario to its episodes' seeds and fault values."""

from collections.abc import Sequence

from simgate.faults.base import Draw, FaultDraw
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import derive_seed

CORRELATION = "correlation"
"""The seed family of the episodes that are compared with real trials. It is the same for every checkpoint."""
GATE, PAIRED, PROBE = "gate", "paired", "probe"
"""What else episodes are used for. PAIRED ones give trials their starts, and PROBE ones are run under each variant."""


def family_of(use: str, sha256: str) -> str:
    """For PAIRED or PROBE."""
    return f"{use}/{sha256}"


def episode_seed(scenario: Scenario, family: str, index: int) -> int:
    """`family` is CORRELATION, or the candidate's hash, so that no checkpoint can be tuned to its own test.

    Renaming a scenario does not deal it new seeds, and scenarios of different purposes share none.
    """
    return derive_seed(scenario.purpose, family, scenario.conditions, index)


def draw(faults: Sequence[FaultSpec], seed: int, time_limit_s: float | None = None) -> Draw:
    """Each value depends on the seed and on its own name alone."""
    return Draw(seed, tuple(_draw_fault(fault, seed) for fault in faults), time_limit_s)


def _draw_fault(fault: FaultSpec, seed: int) -> FaultDraw:
    shares = {key: (derive_seed(seed, "value", fault.name, fault.label, key) >> 10) / 2**53 for key in fault.values}
    values = {key: fault.values[key].quantile(share) for key, share in shares.items()}
    option = fault.options[derive_seed(seed, "option", fault.name) % len(fault.options)] if fault.options else ""
    return FaultDraw(fault.name, fault.target, values, fault.after, option, fault.nth)


def draws(scenario: Scenario, family: str, count: int, first: int = 0) -> list[Draw]:
    return [
        draw(scenario.fault_specs, episode_seed(scenario, family, index), scenario.time_limit_s)
        for index in range(first, count)
    ]
