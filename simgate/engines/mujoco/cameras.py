"""Take images through the cameras of a MuJoCo model."""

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


def top_level_bodies(model: mujoco.MjModel) -> dict[str, int]:
    """Return each body just below the world, by its name. A segmentation tells these apart."""
    roots = (body for body in range(1, model.nbody) if not model.body_parentid[body])
    return {model.body(body).name or f"body_{body}": body for body in roots}


class Cameras:
    """The cameras of a batch. All its episodes share one viewer for each camera, except on rough ground."""

    def __init__(self, targets: FaultTargets, sizes: Mapping[str, Sequence[int]]) -> None:
        """Prepare the cameras in `sizes`, which has the height and the width of each in pixels."""
        model = targets.model
        self._model = model
        self.sizes = sizes
        self._viewers: dict[str, Viewer] = {}
        self._object_bodies = {name: body for name, (body, _) in targets.objects.items()}
        self._masked_geoms = {name: geoms for name, (_, geoms) in targets.objects.items()}
        geom_roots = model.body_rootid[model.geom_bodyid]
        for name, body in top_level_bodies(model).items():
            self._masked_geoms[name] = np.flatnonzero(geom_roots == body)

    def picture(self, simulation: Simulation, data: mujoco.MjData, camera: str) -> NDArray[np.uint8]:
        """Return the camera's RGB bytes."""
        rgb, _ = self._aim(simulation, data, camera).pixels()
        return rgb

    def shot(
        self, simulation: Simulation, data: mujoco.MjData, camera: str, masked: bool, far_m: float, size_px: int
    ) -> Shot:
        """Return the colours and the depth, and if `masked` a mask for each object. A depth beyond `far_m` is 0."""
        viewer = self._aim(simulation, data, camera)
        rgb, depth = viewer.pixels()
        masks = {}
        if masked:
            _, pixel_geoms = viewer.segment()
            masks = self._masks(simulation, pixel_geoms)
        depth = np.where(depth < far_m, depth, 0)
        return self._make_shot(data, camera, rgb=rgb / np.float32(255), depth=depth, masks=masks, size_px=size_px)

    def survey(self, simulation: Simulation, data: mujoco.MjData, camera: str) -> Shot:
        """Return the depth, the masks and the point of the world at each pixel's centre, and no colours."""
        depth, pixel_geoms = self._aim(simulation, data, camera).segment()
        far_m = 0.99 * self._model.stat.extent * self._model.vis.map.zfar
        depth = np.where(depth < far_m, depth, 0)
        height, width = depth.shape
        masks = self._masks(simulation, pixel_geoms)
        shot = self._make_shot(data, camera, rgb=np.zeros(0), depth=depth, masks=masks, size_px=max(height, width))
        # A MuJoCo camera looks along its -z, with y up.
        right_px, down_px = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
        rays = np.stack([right_px / shot.focal_px, -down_px / shot.focal_px, -np.ones_like(down_px)], axis=2)
        shot.world_points = shot.eye + (rays * depth[..., None]) @ shot.axes.T
        return shot

    def _make_shot(
        self, data: mujoco.MjData, camera: str, rgb: Any, depth: Any, masks: Mapping[str, Bools], size_px: int
    ) -> Shot:
        index = self._model.camera(camera).id
        focal_px = len(depth) / 2 / math.tan(math.radians(self._model.cam_fovy[index]) / 2)
        origins = {name: data.xpos[body].copy() for name, body in self._object_bodies.items()} if masks else {}
        return Shot(
            rgb=rgb,
            depth=depth.astype(np.float32),
            masks=masks,
            origins=origins,
            eye=data.cam_xpos[index].copy(),
            axes=data.cam_xmat[index].reshape(3, 3).copy(),
            focal_px=round(focal_px, 6),
            size_px=size_px,
        )

    def _masks(self, simulation: Simulation, pixel_geoms: NDArray[np.intp]) -> dict[str, Bools]:
        if simulation.terrain:  # Stairs count as the floor.
            pixel_geoms = np.where(pixel_geoms >= 0, simulation.terrain.level_geoms[pixel_geoms], pixel_geoms)
        return {name: np.isin(pixel_geoms, geoms) for name, geoms in self._masked_geoms.items()}

    def _aim(self, simulation: Simulation, data: mujoco.MjData, camera: str) -> Viewer:
        """Return a viewer that is ready to draw the episode through the camera."""
        is_rough = simulation.terrain and simulation.terrain.is_rough
        viewers = simulation.viewers if is_rough else self._viewers
        if camera not in viewers:
            height, width = self.sizes[camera]
            model = simulation.model if is_rough else self._model
            viewers[camera] = Viewer(copy.copy(model), width, height)
        viewers[camera].update_scene(simulation.model, data, simulation.model.camera(camera).id)
        return viewers[camera]

    def close(self) -> None:
        while self._viewers:
            _, viewer = self._viewers.popitem()
            viewer.close()
