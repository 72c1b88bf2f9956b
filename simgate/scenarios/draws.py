"""Turn a scenario into the seeds and fault values of its episodes."""

from collections.abc import Sequence

from simgate.faults.base import Draw, FaultDraw
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import derive_seed

# What episodes are used for. These words go into seeds, so they never change.
GATE = "gate"
"""Episodes that the gate judges."""
CORRELATION = "correlation"
"""Episodes that are compared with real trials. It is also their seed family, the same for every checkpoint."""
PAIRED = "paired"
"""Episodes that give real trials their starts."""
PROBE = "probe"
"""Episodes that are run under each variant."""


def seed_family(use: str, sha256: str) -> str:
    """Return the seed family of a checkpoint's PAIRED or PROBE episodes."""
    return f"{use}/{sha256}"


def episode_seed(scenario: Scenario, family: str, index: int) -> int:
    """Return the seed of a scenario's episode number `index`.

    The gate's `family` is the candidate's hash, so that no checkpoint can be tuned to its own test. Renaming a
    scenario does not give it new seeds, and scenarios of different purposes share none.
    """
    return derive_seed(scenario.purpose, family, scenario.conditions, index)


def draw_episode(faults: Sequence[FaultSpec], seed: int, time_limit_s: float | None = None) -> Draw:
    """Draw the fault values of one episode.

    Each value depends only on the seed and on its own name, so removing one fault leaves the others as they were.
    """
    return Draw(seed, tuple(_draw_fault(fault, seed) for fault in faults), time_limit_s)


def draw_episodes(scenario: Scenario, family: str, count: int, first: int = 0) -> list[Draw]:
    """Draw a scenario's first `count` episodes, leaving out those before number `first`."""
    return [
        draw_episode(scenario.fault_specs, episode_seed(scenario, family, index), scenario.time_limit_s)
        for index in range(first, count)
    ]


def _draw_fault(fault: FaultSpec, seed: int) -> FaultDraw:
    values = {}
    for key, distribution in fault.values.items():
        value_seed = derive_seed(seed, "value", fault.name, fault.label, key)
        share = (value_seed >> 10) / 2**53  # The top 53 of the seed's 63 bits, as a float in [0, 1).
        values[key] = distribution.quantile(share)
    option = ""
    if fault.options:
        option_seed = derive_seed(seed, "option", fault.name)
        option = fault.options[option_seed % len(fault.options)]
    return FaultDraw(fault.name, fault.target, values, fault.after, option, fault.nth)
