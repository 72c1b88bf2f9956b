"""Draw a MuJoCo model off screen. Unlike MuJoCo's own Renderer, it serves many copies of one model."""

import importlib
import os
from collections.abc import Mapping

import mujoco
import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats
from simgate.errors import describe
from simgate.rollout.opengl import NoOpenGL, backend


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
        self.data, self._scene, self._options = (
            mujoco.MjData(model),
            mujoco.MjvScene(model, model.ngeom + 200),
            mujoco.MjvOption(),
        )
        self._window, self._camera = mujoco.MjrRect(0, 0, width, height), mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._near, self._far = (model.stat.extent * plane for plane in (model.vis.map.znear, model.vis.map.zfar))

    def show(self, model: mujoco.MjModel, positions: Floats, eye: Floats, axes: Floats) -> None:
        """Pose the model and its camera."""
        data, fixed = self.data, model.body_mocapid >= 0
        data.qpos, data.mocap_pos, data.mocap_quat = positions, model.body_pos[fixed], model.body_quat[fixed]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        data.cam_xpos[0], data.cam_xmat[0] = eye, axes.ravel()
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)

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

    def survey(self, model: mujoco.MjModel, roots: Mapping[str, int]) -> tuple[NDArray[np.floating], dict[str, Bools]]:
        """Depth in m, and for each of some bodies just below the world, the pixels that show it or a body below it.

        Both are at each pixel's centre. The depth of `pixels` is beside it, in a model that smooths its edges.
        """
        flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
        self._scene.flags[flags] = True
        colours, depth = self.pixels()
        self._scene.flags[flags] = False
        owners = np.full(self._scene.ngeom + 2, -1)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                owners[geom.segid + 1] = model.body_rootid[model.geom_bodyid[geom.objid]]
        shown = owners.take(colours[..., 0] + 256 * colours[..., 1].astype(np.intp), mode="clip")
        return depth, {name: shown == root for name, root in roots.items()}

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()
