"""Read from the listening probes whether a policy's success depends on what it is told.

A probe is a scenario with an empty or a swapped instruction. It is compared with its control: the scenario that has
the same conditions without that fault.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from simgate.faults.base import DURATION, ONSET
from simgate.faults.instruction import LISTENING_PROBES, InstructionEmpty
from simgate.gate.rates import Rate
from simgate.scenarios.schema import Scenario
from simgate.system.text import percentage_points

Reading = Literal["listens", "ignores", "unclear"]

_SLIGHT_LOSS = 0.25
"""A policy ignores its instruction if it is shown to lose no more than this share of its successes without it."""
_UNSHOWN_LOSS = 0.5
"""The same, where no loss at all is shown. A listener that has to guess between two objects loses this much."""


@dataclass(frozen=True)
class Listening:
    """What one probe shows of one checkpoint."""

    probe: Scenario
    control: Scenario | None
    probed: Rate
    """The success under the probe."""
    told: Rate
    """The success in the control, which has no episodes if there is no control."""

    @property
    def loss_bounds(self) -> tuple[float, float]:
        """Bounds on how much lower the success is under the probe, from the two rates' by Newcombe's method."""
        told = self.told.value
        probed = self.probed.value
        if told is None or probed is None:
            return -1.0, 1.0
        lower = told - probed - math.hypot(told - self.told.lower, self.probed.upper - probed)
        upper = told - probed + math.hypot(self.told.upper - told, probed - self.probed.lower)
        return lower, upper

    @property
    def reading(self) -> Reading:
        """Whether the policy is shown to lose little without its instruction, or else to lose something."""
        lower, upper = self.loss_bounds
        allowed_share = _SLIGHT_LOSS if lower > 0 else _UNSHOWN_LOSS
        if self.told.value and upper <= allowed_share * self.told.value:
            return "ignores"
        return "listens" if lower > 0 else "unclear"

    def to_json(self) -> dict[str, object]:
        """Return it as `rollout --json` prints it."""
        lower, upper = self.loss_bounds
        return {
            "probe": self.probe.id,
            "control": self.control.id if self.control else None,
            "reading": self.reading,
            "probed": self.probed.model_dump(),
            "told": self.told.model_dump(),
            "loss_lower": lower,
            "loss_upper": upper,
        }

    def __str__(self) -> str:
        is_empty = any(fault.name == InstructionEmpty.name for fault in self.probe.faults)
        kind = "an empty" if is_empty else "a swapped"
        probed = f"with {kind} instruction ({self.probe.id}) it succeeded in {self.probed}"
        if not self.control:
            return f"Whether it listens is unknown: {probed}, and no scenario ran the same conditions without that."
        compared = f"{probed}, against {self.told} in {self.control.id}"
        lower, upper = self.loss_bounds
        if self.reading == "ignores":
            loss = f"at most {percentage_points(upper)} lower" if upper > 0 else "no lower"
            return (
                f"It is not listening: {compared}, which is {loss}. It ignores the words, or the scene gives them away."
            )
        if self.reading == "listens":
            return f"It listens: {compared}, which is at least {percentage_points(lower)} lower."
        return (
            f"Whether it listens is unclear: {compared}. That takes more episodes, or more successes when it is told."
        )


def read_listening(scenarios: Iterable[Scenario], episodes: pl.DataFrame, confidence: float) -> Iterator[Listening]:
    """Yield a reading for each probe that lasts the whole episode. `episodes` are one checkpoint's.

    An episode whose swapped text was the true one is left out. So is a crash, which says nothing of listening.
    """
    scenarios = list(scenarios)
    probes = [scenario for scenario in scenarios if _probes_whole_episode(scenario)]
    if not probes:
        return
    finished = episodes.drop_nulls("success").filter(pl.col("crash").is_null())
    for probe in probes:
        other_faults = tuple(fault for fault in probe.faults if fault.name not in LISTENING_PROBES)
        control = next((other for other in scenarios if _is_control(other, probe, other_faults)), None)
        told = finished.filter(scenario=control.id if control else "")
        probed = finished.filter(scenario=probe.id)
        if not any(fault.after or ONSET in fault.values for fault in other_faults):  # Those may be unreached too.
            probed = probed.filter(unreached_faults=0)
        yield Listening(probe, control, _success(probed, confidence), _success(told, confidence))


def _probes_whole_episode(scenario: Scenario) -> bool:
    probes = [fault for fault in scenario.faults if fault.name in LISTENING_PROBES]
    return any(not fault.after and fault.values.keys().isdisjoint((ONSET, DURATION)) for fault in probes)


def _is_control(scenario: Scenario, probe: Scenario, other_faults: object) -> bool:
    has_same_scene = scenario.task == probe.task and scenario.parameters == probe.parameters
    return has_same_scene and scenario.time_limit_s == probe.time_limit_s and scenario.faults == other_faults


def _success(episodes: pl.DataFrame, confidence: float) -> Rate:
    return Rate.of(int(episodes["success"].sum()), len(episodes), confidence)
