"""A batched task's camera as an Isaac Lab sensor. Newton traces its rays, so it needs no OpenGL."""

import mujoco
import numpy as np
import torch
from isaaclab import sim
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.sensors import CameraCfg
from isaaclab_newton.renderers import NewtonWarpRendererCfg

from simgate.arrays import Ints
from simgate.faults.base import CAMERA
from simgate.faults.images import Shot
from simgate.tasks.optics import MAX_DEPTH_M, Camera

from ..tensors import as_float64, as_tensor
from .state import StateReader

_SEGMENTATION = "semantic_segmentation"
_APERTURE = 20.0
"""Only its ratio to the focal length matters."""
_NEAR_M = 0.05


def camera_config(camera: Camera) -> CameraCfg:
    """Return a sensor that gives this camera's colour, depth and segmentation images."""
    return CameraCfg(
        prim_path=f"{{ENV_REGEX_NS}}/{CAMERA}",
        width=camera.drawn_px,
        height=camera.drawn_px,
        data_types=["rgb", "depth", _SEGMENTATION],
        spawn=sim.PinholeCameraCfg(
            focal_length=_APERTURE * camera.focal_px / camera.drawn_px,
            horizontal_aperture=_APERTURE,
            clipping_range=(_NEAR_M, MAX_DEPTH_M),
        ),
        update_latest_camera_pose=True,
        renderer_cfg=NewtonWarpRendererCfg(
            use_cuda_graph=torch.cuda.is_available(), colorize_semantic_segmentation=False
        ),
    )


def place_cameras(env: ManagerBasedRLEnv, slots: list[int]) -> None:
    """Move each slot's camera to the task's pose, with any shift that the episode's faults add."""
    reader = StateReader.of(env)
    positions = []
    quaternions_wxyz = np.zeros((len(slots), 4))
    for row, slot in enumerate(slots):
        shift = reader.drive.setups[slot].camera_shifts.get(CAMERA)
        position, rotation = reader.task.scene.camera.pose(shift)
        positions.append(position)
        mujoco.mju_mat2Quat(quaternions_wxyz[row], rotation.ravel())

    world_positions = as_tensor(positions, env) + env.scene.env_origins[slots]
    quaternions_xyzw = as_tensor(np.roll(quaternions_wxyz, -1, axis=1), env)
    env.scene[CAMERA].set_world_poses(world_positions, quaternions_xyzw, slots, "opengl")


def take_shots(env: ManagerBasedRLEnv, slots: Ints) -> list[Shot]:
    """Return what each slot's camera sees at this tick."""
    reader = StateReader.of(env)
    sensor = env.scene[CAMERA]
    if reader.just_written:  # The sensor's last frame is from before the reset.
        env.sim.forward()
        sensor.update(0.0, force_recompute=True)

    rgb = sensor.data.output["rgb"].torch.cpu().numpy()
    depth = sensor.data.output["depth"].torch.cpu().numpy()
    segmentation = sensor.data.output[_SEGMENTATION].torch.cpu().numpy()
    labels_by_id = sensor.data.info[_SEGMENTATION]["idToLabels"]
    ids_by_class = {labels["class"]: int(class_id) for class_id, labels in labels_by_id.items()}
    surface_positions = {name: as_float64(env.scene[name].data.root_link_pos_w) for name in reader.task.spec.surfaces}

    shots = []
    for slot in slots.tolist():
        masks = {name: segmentation[slot, ..., 0] == class_id for name, class_id in ids_by_class.items()}
        origins = {name: positions[slot] for name, positions in surface_positions.items()}
        shift = reader.drive.setups[slot].camera_shifts.get(CAMERA)
        shots.append(reader.task.scene.camera.shot(rgb[slot, ..., :3], depth[slot, ..., 0], masks, origins, shift))
    return shots
