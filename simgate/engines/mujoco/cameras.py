"""What the cameras of a MuJoCo model see."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools
from simgate.engines.mujoco.simulation import Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.engines.mujoco.viewer import Viewer
from simgate.faults.images import Shot


def things_in(model: mujoco.MjModel) -> dict[str, int]:
    """Return each body just below the world, by its name. A segmentation tells these apart."""
    roots = (body for body in range(1, model.nbody) if not model.body_parentid[body])
    return {model.body(body).name or f"body_{body}": body for body in roots}


class Cameras:
    """All the episodes of a batch share one viewer for each camera."""

    def __init__(self, targets: FaultTargets, sizes: Mapping[str, Sequence[int]]) -> None:
        """`sizes` has the height and the width of each."""
        self._model = model = targets.model
        self.sizes = sizes
        self._viewers: dict[str, Viewer] = {}
        roots = model.body_rootid[model.geom_bodyid]
        self._geoms = {name: geoms for name, (_, geoms) in targets.objects.items()}
        self._geoms |= {name: np.flatnonzero(roots == body) for name, body in things_in(model).items()}
        self._bodies = {name: body for name, (body, _) in targets.objects.items()}

    def picture(self, world: Simulation, data: mujoco.MjData, camera: str) -> NDArray[np.uint8]:
        return self._aimed(world, data, camera).pixels()[0]

    def shot(
        self, world: Simulation, data: mujoco.MjData, camera: str, masked: bool, far_m: float, size_px: int
    ) -> Shot:
        """Return the colours and the depth, and if `masked` a mask for each thing."""
        viewer = self._aimed(world, data, camera)
        rgb, depth = viewer.pixels()
        masks = self._masks(world, viewer.survey()[1]) if masked else {}
        return self._shot(data, camera, rgb / np.float32(255), np.where(depth < far_m, depth, 0), masks, size_px)

    def survey(self, world: Simulation, data: mujoco.MjData, camera: str) -> Shot:
        """Return all but the colours, at each pixel's centre."""
        depth, shown = self._aimed(world, data, camera).survey()
        far_m = 0.99 * self._model.stat.extent * self._model.vis.map.zfar
        height, width = depth.shape
        depth = np.where(depth < far_m, depth, 0)
        shot = self._shot(data, camera, np.zeros(0), depth, self._masks(world, shown), max(height, width))
        across, down = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
        rays = np.stack([across / shot.focal_px, -down / shot.focal_px, -np.ones_like(down)], axis=2)
        shot.world_points = shot.eye + (rays * depth[..., None]) @ shot.axes.T
        return shot

    def _shot(self, data: Any, camera: str, rgb: Any, depth: Any, masks: Mapping[str, Bools], size_px: int) -> Shot:
        index = self._model.camera(camera).id
        focal_px = len(depth) / 2 / math.tan(math.radians(self._model.cam_fovy[index]) / 2)
        return Shot(
            rgb=rgb,
            depth=depth.astype(np.float32),
            masks=masks,
            origins={name: data.xpos[body].copy() for name, body in self._bodies.items() if masks},
            eye=data.cam_xpos[index].copy(),
            axes=data.cam_xmat[index].reshape(3, 3).copy(),
            focal_px=round(focal_px, 6),
            size_px=size_px,
        )

    def _masks(self, world: Simulation, shown: NDArray[np.intp]) -> dict[str, Bools]:
        if world.ground:
            shown = np.where(shown >= 0, world.ground.stands_for[shown], shown)
        return {name: np.isin(shown, geoms) for name, geoms in self._geoms.items()}

    def _aimed(self, world: Simulation, data: mujoco.MjData, camera: str) -> Viewer:
        is_rough = world.ground and world.ground.is_rough
        viewers = world.viewers if is_rough else self._viewers
        if camera not in viewers:
            height, width = self.sizes[camera]
            viewers[camera] = Viewer(copy.copy(world.model if is_rough else self._model), width, height)
        viewers[camera].show_through(world.model, data, world.model.camera(camera).id)
        return viewers[camera]

    def close(self) -> None:
        while self._viewers:
            self._viewers.popitem()[1].close()
