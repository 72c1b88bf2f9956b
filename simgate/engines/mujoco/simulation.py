"""One episode's MuJoCo model and data, under the faults that are in force."""

from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.engines.mujoco.faults import ModelArrays, MujocoFaultWriter, copy_nominal_arrays
from simgate.engines.mujoco.terrain import Terrain
from simgate.engines.mujoco.viewer import Viewer
from simgate.faults.base import Draw, Fault, FaultDraw, FaultKey
from simgate.faults.catalogue import apply_physical, in_application_order
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.scene_setup import Setup
from simgate.system.hashing import random_stream

PLACEMENT_FAULTS = ("part_pose", "obstacle", "clutter", "person", "walker")
"""The faults that say where objects stand. They need a setup that knows the scene."""
DIVERGED_ABOVE = 1e6
"""An episode has diverged once any value of its state is this large."""


class Simulation:
    """One episode's model and data.

    Most faults are values that are written into the model. A direct fault is a `MujocoFault`, whose own code is called
    before each physics step.
    """

    def __init__(
        self,
        writer: MujocoFaultWriter,
        catalogue: Mapping[str, type[Fault]],
        model: mujoco.MjModel,
        data: mujoco.MjData | None,
        draw: Draw,
        terrain: Terrain | None = None,
        nominal: ModelArrays | None = None,
    ) -> None:
        """Make it once the task has set its start. Without `nominal`, faults start from the model as it is."""
        self.model = model
        self.data: Any = data
        """None for an episode of a batched task with no direct fault, which keeps only its state."""
        self.terrain = terrain
        self.viewers: dict[str, Viewer] = {}
        """Its own viewers, by camera, where its ground is a height field that the shared ones do not know."""
        self._pushes_n: dict[int, Any] = {}
        """The force on each body that a fault pushes. It is zero once the push has ended."""
        self._writer = writer
        self._catalogue = catalogue
        self._nominal = nominal or copy_nominal_arrays(model)
        self._direct_faults: dict[FaultKey, MujocoFault] = {}
        self._not_begun: list[MujocoFault] = []

    def scale_nominal(self, factors: ModelArrays) -> None:
        """Multiply some of the model's own arrays, from the next `write_faults` on, as on a robot that is a bit off.

        A factor has a row for each of the array's first rows, or is one number for all. Stairs add rows of their own.
        """
        for name, factor in factors.items():
            values = self._nominal.get(name, getattr(self.model, name)).copy()
            values[: len(factor) if np.ndim(factor) else None] *= factor
            self._nominal[name] = values

    def setup_of(self, draw: Draw) -> Setup:
        """Return the values under a draw's faults, for a task that makes no setup of its own."""
        faults = tuple(fault for fault in draw.faults if fault.name not in PLACEMENT_FAULTS)
        plain = self._writer.plain_setup(self._nominal, {fault.target for fault in faults})
        return apply_physical(plain, Draw(draw.seed, faults), self._catalogue)

    def write_faults(self, setup: Setup, draw: Draw) -> None:
        """Give the model the values that a reset to the draw would, and move nothing."""
        self._switch_direct_faults(draw)
        level_geoms = self.terrain.level_geoms if self.terrain else None
        self._writer.write(self.model, self._nominal, setup, level_geoms)
        if self.terrain:
            self.terrain.store_frictions()
        self._pushes_n = dict.fromkeys(self._pushes_n, 0.0)
        for name, force_n in setup.push_n.items():
            body = self._writer.targets.bodies[name]
            self._pushes_n[body] = self._pushes_n.get(body, 0.0) + force_n
        if self.data:
            self.apply_pushes(self.data.xfrc_applied)

    def apply_pushes(self, wrenches: Any) -> None:
        """Write the pushes into an array like `xfrc_applied`, and leave the rows of other bodies alone."""
        for body, force_n in self._pushes_n.items():
            wrenches[body, :3] = force_n

    def _switch_direct_faults(self, draw: Draw) -> None:
        """End the direct faults that the draw lacks, and make those that are new. They begin with the next step."""
        in_force = {}
        for drawn in in_application_order(draw.faults):
            if issubclass(self._catalogue[drawn.name], MujocoFault):
                in_force[drawn.key] = drawn
        existing = self._direct_faults
        for key, fault in existing.items():
            if key not in in_force and fault not in self._not_begun:
                fault.end()
        self._not_begun = [existing[key] for key in in_force if existing.get(key) in self._not_begun]
        self._direct_faults = {
            key: existing.get(key) or self._make_direct_fault(drawn, draw.seed) for key, drawn in in_force.items()
        }

    def _make_direct_fault(self, drawn: FaultDraw, seed: int) -> MujocoFault:
        fault_class: Any = self._catalogue[drawn.name]
        targets = self._writer.targets
        body = targets.objects[drawn.target][0] if drawn.target in targets.objects else None
        actuators = targets.groups.get(drawn.target, np.zeros(0, dtype=np.intp))
        rng = random_stream(seed, f"scene/{drawn.name}/{drawn.label}")
        values = fault_class.filled(drawn.values)
        fault: MujocoFault = fault_class(self.model, self.data, body, actuators, values, rng)
        self._not_begun.append(fault)
        return fault

    def end_direct_faults(self) -> None:
        """End each direct fault that has begun."""
        self._switch_direct_faults(Draw(0))

    @property
    def has_direct_faults(self) -> bool:
        """Whether a fault has to see each physics step."""
        return bool(self._direct_faults)

    def step(self, steps: int = 1, take_steps: Callable[..., None] = mujoco.mj_step) -> None:
        """Take physics steps by calling `take_steps`, and let the direct faults act before each."""
        if not self._direct_faults:
            take_steps(self.model, self.data, steps)
            return
        data = self.data
        while self._not_begun:
            self._not_begun.pop(0).begin()
        for _ in range(steps):
            # What a fault does to the forces and the controls lasts for one step.
            xfrc_applied = data.xfrc_applied.copy()
            qfrc_applied = data.qfrc_applied.copy()
            ctrl = data.ctrl.copy()
            for fault in self._direct_faults.values():
                fault.before_step()
            take_steps(self.model, data, 1)
            data.xfrc_applied = xfrc_applied
            data.qfrc_applied = qfrc_applied
            data.ctrl = ctrl

    def forward(self) -> None:
        """Bring the poses, the contacts and the sensors up to date with the state."""
        mujoco.mj_forward(self.model, self.data)
        if self.terrain and self.terrain.has_stairs:
            self.terrain.report_stairs_as_floor(self.data)

    def close(self) -> None:
        while self.viewers:
            _, viewer = self.viewers.popitem()
            viewer.close()
