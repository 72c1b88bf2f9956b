"""A case: an episode with a fault, and the check of that fault's effect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from simgate.conformance.bench import BENCH
from simgate.rollout.loop.traces import TracedOutcome

Check = Callable[[TracedOutcome, TracedOutcome], None]
"""It takes the episode and the bench's episode with no fault, and raises a `Mismatch` if the effect is wrong."""


@dataclass(frozen=True)
class Case:
    """An episode with a fault, and the check of that fault's effect."""

    name: str
    """The fault that it checks, as a scenario names it."""
    faults: Mapping[str, Any]
    """All the episode's faults, as a scenario gives them."""
    check: Check
    task: str = BENCH
    uses_camera: bool = False


class CaseList:
    """The cases of one module."""

    def __init__(self, uses_camera: bool = False) -> None:
        self.registered: list[Case] = []
        self._uses_camera = uses_camera

    def add(
        self, name: str, values: Mapping[str, Any], also: Mapping[str, Any] | None = None, task: str = BENCH
    ) -> Callable[[Check], Check]:
        """Register the decorated check as a case of the fault `name`. `also` has the other faults that it needs."""

        def register(check: Check) -> Check:
            self.registered.append(Case(name, {name: values, **(also or {})}, check, task, self._uses_camera))
            return check

        return register
