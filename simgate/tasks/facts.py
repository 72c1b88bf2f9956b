"""What the gate takes from a task. A decision stores it, so that it can be judged again after the task has changed."""

from collections.abc import Mapping
from typing import Self

from simgate.faults.base import DEPTH, RGB
from simgate.faults.catalogue import STRUCTURAL
from simgate.faults.on_mujoco import MujocoFault
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart

_FIRST_RELEASE = {
    "ur3-pick-place": (("drop", "contact", "person", "tool"), 0.01),
    "peg-insertion": (("contact", "tool", "rule"), 0.003),
    "aisle-crossing": (("drop", "contact", "person", "tool"), 0.03),
}
"""By task of the zoo: its monitors and its deepest overlap in m, as they were before decisions stored them."""


class TaskFacts(RecordPart):
    monitors: tuple[str, ...]
    structural_faults: tuple[str, ...]
    """Those that need another scene, or that not every engine of the task can apply."""
    penetration_m: float
    top_speed_m_s: float
    images: tuple[str, ...] = ()
    """The observations that are images."""

    @classmethod
    def of(cls, spec: TaskSpec, on_two_engines: bool = False) -> Self:
        structural = STRUCTURAL.union(spec.builds)
        if on_two_engines:
            structural |= {name for name, fault in spec.faults.items() if issubclass(fault, MujocoFault)}
        return cls(
            monitors=tuple(spec.monitors),
            structural_faults=tuple(sorted(structural)),
            penetration_m=spec.penetration_m,
            top_speed_m_s=spec.top_speed_m_s,
            images=tuple(spec.images),
        )

    @classmethod
    def unrecorded(cls, task: str, specs: Mapping[str, TaskSpec]) -> Self:
        """Return the facts behind a decision of the first release. A team's task is read from its kept files."""
        if task not in _FIRST_RELEASE:
            return cls.of(specs[task])
        monitors, penetration_m = _FIRST_RELEASE[task]
        structural = ("clutter", "part_shape", "person")
        images = (RGB, DEPTH) if task == "ur3-pick-place" else ()
        return cls(
            monitors=monitors,
            structural_faults=structural,
            penetration_m=penetration_m,
            top_speed_m_s=5.0,
            images=images,
        )
