"""One episode's MuJoCo model and data, under the faults that are in force."""

from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.engines.mujoco.faults import MujocoFaultWriter, Values, values_before
from simgate.engines.mujoco.terrain import Terrain
from simgate.engines.mujoco.viewer import Viewer
from simgate.faults.base import Draw, Fault, FaultDraw, FaultKey
from simgate.faults.catalogue import apply_physical, in_order
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.scene_setup import Setup
from simgate.system.hashing import stream

PLACEMENTS = ("part_pose", "obstacle", "clutter", "person", "walker")
"""The faults that say where things stand. They need a setup that knows the scene."""


class Simulation:
    def __init__(
        self,
        writer: MujocoFaultWriter,
        catalogue: Mapping[str, type[Fault]],
        model: mujoco.MjModel,
        data: mujoco.MjData | None,
        draw: Draw,
        ground: Terrain | None = None,
        before: Values | None = None,
    ) -> None:
        """Make it once the task has set its start. Without `before`, faults start from the model as it is now."""
        self.model = model
        self.data: Any = data
        """None for an episode of a batch, which keeps only its state."""
        self.ground = ground
        self.viewers: dict[str, Viewer] = {}
        """Its own, where its ground is a height field that the shared ones do not know."""
        self.pushes_n: dict[int, Any] = {}
        """By body that a fault pushes, now or at another time."""
        self._writer = writer
        self._catalogue = catalogue
        self._before = before or values_before(model)
        self._direct_faults: dict[FaultKey, MujocoFault] = {}
        self._not_begun: list[MujocoFault] = []

    def setup_of(self, draw: Draw) -> Setup:
        """Return the values under a draw's faults, for a task that makes no setup of its own."""
        faults = tuple(fault for fault in draw.faults if fault.name not in PLACEMENTS)
        plain = self._writer.plain_setup(self._before, {fault.target for fault in faults})
        return apply_physical(plain, Draw(draw.seed, faults), self._catalogue)

    def write(self, setup: Setup, draw: Draw) -> None:
        """Give the model the values that a reset to the draw would, and move nothing."""
        self._switch_direct_faults(draw)
        self._writer.write(self.model, self._before, setup, self.ground.stands_for if self.ground else None)
        if self.ground:
            self.ground.note_frictions()
        self.pushes_n = dict.fromkeys(self.pushes_n, 0.0)
        for name, force_n in setup.push_n.items():
            body = self._writer.targets.bodies[name]
            self.pushes_n[body] = self.pushes_n.get(body, 0.0) + force_n
        if self.data:
            self.apply_pushes(self.data.xfrc_applied)

    def apply_pushes(self, wrenches: Any) -> None:
        for body, force_n in self.pushes_n.items():
            wrenches[body, :3] = force_n

    def _switch_direct_faults(self, draw: Draw) -> None:
        in_force = {
            drawn.key: drawn for drawn in in_order(draw.faults) if issubclass(self._catalogue[drawn.name], MujocoFault)
        }
        for key, fault in self._direct_faults.items():
            if key not in in_force and fault not in self._not_begun:
                fault.end()
        self._not_begun = [
            self._direct_faults[key] for key in in_force if self._direct_faults.get(key) in self._not_begun
        ]
        self._direct_faults = {
            key: self._direct_faults.get(key) or self._make_direct_fault(drawn, draw.seed)
            for key, drawn in in_force.items()
        }

    def _make_direct_fault(self, drawn: FaultDraw, seed: int) -> MujocoFault:
        kind: Any = self._catalogue[drawn.name]
        targets = self._writer.targets
        body = targets.objects[drawn.target][0] if drawn.target in targets.objects else None
        actuators = targets.groups.get(drawn.target, np.zeros(0, dtype=np.intp))
        rng = stream(seed, f"scene/{drawn.name}/{drawn.label}")
        fault: MujocoFault = kind(self.model, self.data, body, actuators, kind.filled(drawn.values), rng)
        self._not_begun.append(fault)
        return fault

    def end_direct_faults(self) -> None:
        self._switch_direct_faults(Draw(0))

    @property
    def has_direct_faults(self) -> bool:
        """Say whether a fault has to see each physics step."""
        return bool(self._direct_faults)

    def step(self, steps: int = 1, take_steps: Callable[..., None] = mujoco.mj_step) -> None:
        if not self._direct_faults:
            take_steps(self.model, self.data, steps)
            return
        data = self.data
        while self._not_begun:
            self._not_begun.pop(0).begin()
        for _ in range(steps):
            as_left = data.xfrc_applied.copy(), data.qfrc_applied.copy(), data.ctrl.copy()
            for fault in self._direct_faults.values():
                fault.before_step()
            take_steps(self.model, data, 1)
            data.xfrc_applied, data.qfrc_applied, data.ctrl = as_left

    def close(self) -> None:
        while self.viewers:
            self.viewers.popitem()[1].close()
