"""Write episodes' physical values into an Isaac Lab scene. Every task on Isaac Lab gets its faults from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.scene_setup import Setup
from simgate.tasks.spec import TaskSpec

from ..solver import as_view, geoms_of_bodies, shape_values, solver
from ..tensors import as_ids, as_tensor
from .bodies import BodyFaults
from .joints import JointFaults
from .surfaces import SurfaceFaults


@dataclass(frozen=True)
class SceneBody:
    """One body of a scene: the asset that it belongs to, and its index among that asset's bodies."""

    asset: Any
    index: int


def refuse_mujoco_faults(spec: TaskSpec, draws: Sequence[Draw]) -> None:
    """Refuse draws with a fault that needs MuJoCo's own model."""
    for name in {fault.name for draw in draws for fault in (*draw.faults, *draw.waiting)}:
        if issubclass(spec.faults[name], MujocoFault):
            raise InputError(f"The fault {name} runs only on MuJoCo.")


class IsaacFaultWriter:
    """Writes masses, gains, friction and pushes for each environment, through the assets' methods where they have any.

    The work on tensors does not grow with the number of slots, and a quantity that no episode draws is not touched.
    """

    def __init__(
        self, env: Any, bodies: Mapping[str, SceneBody], joints: JointFaults | None, surfaces: SurfaceFaults | None
    ) -> None:
        self._env = env
        self._bodies = bodies
        self.joints = joints
        self.surfaces = surfaces
        self.assets: list[BodyFaults] = []
        for asset in dict.fromkeys(body.asset for body in bodies.values()):
            indices = {name: body.index for name, body in bodies.items() if body.asset is asset}
            self.assets.append(BodyFaults(env, asset, indices))
        self._resizable_parts: list[_ResizablePart] = []

    def make_resizable(self, name: str) -> None:
        """Let faults also change the size of a loose body of one shape."""
        self._resizable_parts.append(_ResizablePart(self._env, name, self._bodies[name].asset))

    def write(self, slots: Sequence[int], setups: Sequence[Setup]) -> None:
        """Give each slot the values of its setup. What a setup leaves out goes back to what the task gave it."""
        slot_ids = as_ids(slots, self._env)
        for writer in (*self.assets, self.joints, self.surfaces, *self._resizable_parts):
            if writer:
                writer.write(slot_ids, setups)

    def keep_on_top(self) -> None:
        """Put the faults back wherever the task's own code has written over them."""
        for writer in (*self.assets, self.joints):
            for values in writer.faulted_values if writer else ():
                values.keep_on_top()


class _ResizablePart:
    """A loose body of one shape, whose size differs between environments."""

    def __init__(self, env: Any, name: str, asset: Any) -> None:
        self._env = env
        self._name = name
        self._sizes = shape_values(env, asset, "shape_scale")
        self._base_size = self._sizes[0].clone()
        # Newton does not hand a shape's bounds on to MuJoCo Warp, so they are written here.
        model = solver(env).mjw_model
        self._geoms = geoms_of_bodies(env, asset, asset.body_names)
        self._bounding_radii = as_view(model.geom_rbound)
        self._base_radius = self._bounding_radii[0, self._geoms].clone()
        as_view(model.geom_aabb)[:, self._geoms, 1] *= 3  # The bounding box only culls, so it may be too large.

    def write(self, slots: torch.Tensor, setups: Sequence[Setup]) -> None:
        from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

        # Each inner list is the axis of shapes, of which the body has one.
        scales = as_tensor([[setup.scale.get(self._name, 1.0)] for setup in setups], self._env)
        self._sizes[slots] = self._base_size * scales[..., None]
        self._bounding_radii[slots.long()[:, None], self._geoms] = self._base_radius * scales
        self._env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)
