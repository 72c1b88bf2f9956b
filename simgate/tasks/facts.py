"""What the gate needs to know of a task.

A decision stores these facts, so that it can be judged again after the task has changed.
"""

from collections.abc import Mapping
from typing import Self

from simgate.faults.base import DEPTH, RGB
from simgate.faults.catalogue import STRUCTURAL_FAULTS
from simgate.faults.on_mujoco import MujocoFault
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart

_FIRST_RELEASE = {
    "ur3-pick-place": (("drop", "contact", "person", "tool"), 0.01),
    "peg-insertion": (("contact", "tool", "rule"), 0.003),
    "aisle-crossing": (("drop", "contact", "person", "tool"), 0.03),
}
"""By built-in task: its monitors and its `penetration_m` in the first release."""


class TaskFacts(RecordPart):
    """The part of a task's spec that the gate's checks read."""

    monitors: tuple[str, ...]
    structural_faults: tuple[str, ...]
    """The faults that need another scene, or that not every engine of the task can apply."""
    penetration_m: float
    top_speed_m_s: float
    images: tuple[str, ...] = ()
    """The observations that are images."""

    @classmethod
    def from_spec(cls, spec: TaskSpec, on_two_engines: bool = False) -> Self:
        """Take the facts from a spec. `on_two_engines` says that the task runs on Isaac Lab as well as on MuJoCo."""
        structural = STRUCTURAL_FAULTS.union(spec.builds)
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
    def of_first_release(cls, task: str, specs: Mapping[str, TaskSpec]) -> Self:
        """Return the facts behind a decision of the first release, which did not store them.

        Those of a workspace task come from `specs`, which is read from the task's retained files.
        """
        if task not in _FIRST_RELEASE:
            return cls.from_spec(specs[task])
        monitors, penetration_m = _FIRST_RELEASE[task]
        return cls(
            monitors=monitors,
            structural_faults=("clutter", "part_shape", "person"),
            penetration_m=penetration_m,
            top_speed_m_s=5.0,
            images=(RGB, DEPTH) if task == "ur3-pick-place" else (),
        )
