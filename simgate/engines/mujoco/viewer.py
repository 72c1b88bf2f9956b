"""Draw a MuJoCo model off screen. Unlike MuJoCo's own Renderer, it serves many copies of one model."""

import importlib
import math
import os
from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from simgate.engines.opengl import NoOpenGL, backend
from simgate.errors import describe


class Viewer:
    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        name = os.environ["PYOPENGL_PLATFORM"] = backend()
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        try:
            self._gl = importlib.import_module(f"mujoco.{name}").GLContext(width, height)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:
            raise NoOpenGL(f"{name} did not start: {describe(error)}") from error
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, model.ngeom + 200)
        self._options = mujoco.MjvOption()
        self._window, self._camera = mujoco.MjrRect(0, 0, width, height), mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._near, self._far = (model.stat.extent * plane for plane in (model.vis.map.znear, model.vis.map.zfar))

    def show_through(self, model: mujoco.MjModel, data: mujoco.MjData, camera: int | mujoco.MjvCamera) -> None:
        """A running simulation, through one of the model's cameras or a free one."""
        if isinstance(camera, int):
            self._camera.fixedcamid, camera = camera, self._camera
        mujoco.mjv_updateScene(model, data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)

    def show_hidden_groups(self) -> None:
        """For a model that has only the shapes with which it collides."""
        self._options.geomgroup[:] = 1

    def pixels(self) -> tuple[NDArray[np.uint8], NDArray[np.floating]]:
        """Colour, and depth in m."""
        shape = self._window.height, self._window.width
        rgb, depth = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32)
        self._gl.make_current()
        mujoco.mjr_render(self._window, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, depth, self._window, self._context)
        return rgb[::-1], self._near / (1 - depth[::-1] * (1 - self._near / self._far))

    def survey(self) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
        """Return the depth in m, and the geom that each pixel shows or else -1.

        Both are at each pixel's centre. The depth of `pixels` is beside it, in a model that smooths its edges.
        """
        flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
        self._scene.flags[flags] = True
        colours, depth = self.pixels()
        self._scene.flags[flags] = False
        owners = np.full(self._scene.ngeom + 2, -1)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                owners[geom.segid + 1] = geom.objid
        shown = owners.take(colours[..., 0] + 256 * colours[..., 1].astype(np.intp), mode="clip")
        return depth, shown

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def looking_from(eye: Sequence[float], aim: Sequence[float]) -> mujoco.MjvCamera:
    ahead = np.subtract(aim, eye)
    camera = mujoco.MjvCamera()
    camera.lookat = aim
    camera.distance = np.linalg.norm(ahead)
    camera.azimuth = math.degrees(math.atan2(ahead[1], ahead[0]))
    camera.elevation = math.degrees(math.asin(ahead[2] / camera.distance))
    return camera


def heaviest_mover(model: mujoco.MjModel) -> int:
    """Return the root of the heaviest tree of bodies that has a joint."""
    moving = np.unique(model.body_rootid[model.jnt_bodyid]).tolist()
    return int(max(moving, key=lambda body: model.body_subtreemass[body], default=0))


def following(model: mujoco.MjModel, data: mujoco.MjData) -> mujoco.MjvCamera:
    """Return a camera that has the heaviest thing that moves in view."""
    root = heaviest_mover(model)
    is_its = model.body_rootid[model.geom_bodyid] == root
    reach_m = np.linalg.norm(data.geom_xpos[is_its] - data.subtree_com[root], axis=1) + model.geom_rbound[is_its]
    camera = mujoco.MjvCamera()
    camera.lookat = data.subtree_com[root]
    camera.distance = 4.5 * reach_m.max(initial=0.1)
    camera.azimuth = 120
    camera.elevation = -20
    return camera
