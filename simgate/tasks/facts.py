"""What the gate takes from a task. A decision stores it, so that it can be judged again after the task has changed."""

from typing import Self

from simgate.faults.catalogue import FAULTS
from simgate.storage import Part
from simgate.tasks.registry import TASKS
from simgate.tasks.spec import TaskSpec

_FIRST_RELEASE = {
    "ur3-pick-place": (("drop", "contact", "person", "tool"), 0.01),
    "peg-insertion": (("contact", "tool", "rule"), 0.003),
    "aisle-crossing": (("drop", "contact", "person", "tool"), 0.03),
}
"""By built-in task: its monitors and its deepest overlap in m, as they were before decisions stored them."""


class TaskFacts(Part):
    monitors: tuple[str, ...]
    structural_faults: tuple[str, ...]
    """Those that need another scene."""
    penetration_m: float
    top_speed_m_s: float

    @classmethod
    def of(cls, spec: TaskSpec) -> Self:
        structural = {name for name, fault in FAULTS.items() if fault.builds}.union(spec.builds)
        return cls(
            monitors=tuple(spec.monitors),
            structural_faults=tuple(sorted(structural)),
            penetration_m=spec.penetration_m,
            top_speed_m_s=spec.top_speed_m_s,
        )

    @classmethod
    def unrecorded(cls, task: str) -> Self:
        """Return the facts behind a decision of the first release. A team's task is read from its kept files."""
        if task not in _FIRST_RELEASE:
            return cls.of(TASKS[task].spec)
        monitors, penetration_m = _FIRST_RELEASE[task]
        structural = ("clutter", "part_shape", "person")
        return cls(monitors=monitors, structural_faults=structural, penetration_m=penetration_m, top_speed_m_s=5.0)
