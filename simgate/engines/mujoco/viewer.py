"""Draw a MuJoCo model off screen. Unlike MuJoCo's own Renderer, it serves many copies of one model."""

import importlib
import math
import os
from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from simgate.engines.opengl import NoOpenGL, checked_backend
from simgate.errors import describe_error

_SPARE_GEOMS = 200
"""Room in the scene for what is drawn besides the model's geoms, such as stairs, sites and tendons."""
_SEGMENTATION_FLAGS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]


class Viewer:
    """An OpenGL context of one size. Call `update_scene`, and then `pixels` or `segment`."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        """Start OpenGL for a model. This sets the size of the model's off-screen buffer."""
        backend_name = checked_backend()
        os.environ["PYOPENGL_PLATFORM"] = backend_name
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        try:
            self._gl = importlib.import_module(f"mujoco.{backend_name}").GLContext(width, height)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:
            raise NoOpenGL(f"{backend_name} did not start: {describe_error(error)}") from error
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, model.ngeom + _SPARE_GEOMS)
        self._options = mujoco.MjvOption()
        self._window = mujoco.MjrRect(0, 0, width, height)
        self._fixed_camera = mujoco.MjvCamera()
        self._fixed_camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._near_m = model.stat.extent * model.vis.map.znear
        self._far_m = model.stat.extent * model.vis.map.zfar

    def update_scene(self, model: mujoco.MjModel, data: mujoco.MjData, camera: int | mujoco.MjvCamera) -> None:
        """Choose what is drawn next: a simulation, through one of its model's cameras or through a free one."""
        if isinstance(camera, int):
            self._fixed_camera.fixedcamid = camera
            camera = self._fixed_camera
        mujoco.mjv_updateScene(model, data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)

    def show_hidden_groups(self) -> None:
        """Draw every group of geoms, for a model that has only the shapes with which it collides."""
        self._options.geomgroup[:] = 1

    def show_back_faces(self) -> None:
        """Draw both sides of each triangle, for meshes that are not closed."""
        self._scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = False

    def pixels(self) -> tuple[NDArray[np.uint8], NDArray[np.floating]]:
        """Draw the scene, and return its RGB bytes and its depth in m."""
        shape = (self._window.height, self._window.width)
        rgb = np.empty((*shape, 3), np.uint8)
        z_buffer = np.empty(shape, np.float32)
        self._gl.make_current()
        mujoco.mjr_render(self._window, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, z_buffer, self._window, self._context)
        # OpenGL's rows run from the bottom up, and its z buffer is not linear in distance.
        depth_m = self._near_m / (1 - z_buffer[::-1] * (1 - self._near_m / self._far_m))
        return rgb[::-1], depth_m

    def segment(self) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
        """Return the depth in m, and the geom that each pixel shows or else -1.

        Both are at each pixel's centre. The depth of `pixels` is beside that, in a model that smooths its edges.
        """
        self._scene.flags[_SEGMENTATION_FLAGS] = True
        colours, depth_m = self.pixels()
        self._scene.flags[_SEGMENTATION_FLAGS] = False
        # A pixel's colour encodes its segment's id plus one, with 0 for the background.
        codes = colours[..., 0] + 256 * colours[..., 1].astype(np.intp)
        geom_of_code = np.full(self._scene.ngeom + 2, -1)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                geom_of_code[geom.segid + 1] = geom.objid
        return depth_m, geom_of_code.take(codes, mode="clip")

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def camera_looking_from(eye: Sequence[float], aim: Sequence[float]) -> mujoco.MjvCamera:
    """Return a free camera that stands at `eye` and looks at `aim`."""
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


def following_camera(model: mujoco.MjModel, data: mujoco.MjData) -> mujoco.MjvCamera:
    """Return a free camera that has the whole of the heaviest moving tree in view, which is usually the robot."""
    root = heaviest_mover(model)
    in_tree = model.body_rootid[model.geom_bodyid] == root
    reach_m = np.linalg.norm(data.geom_xpos[in_tree] - data.subtree_com[root], axis=1) + model.geom_rbound[in_tree]
    camera = mujoco.MjvCamera()
    camera.lookat = data.subtree_com[root]
    camera.distance = 4.5 * reach_m.max(initial=0.1)
    camera.azimuth = 120
    camera.elevation = -20
    return camera
