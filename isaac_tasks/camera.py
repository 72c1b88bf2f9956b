"""The task's camera as an Isaac Lab sensor. Newton traces its rays, so it needs no OpenGL."""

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
from simgate.tasks.optics import FAR_M, Camera

from .state import StateReader, as_array, as_tensor

_LABELS = "semantic_segmentation"
_APERTURE = 20.0


def camera_config(camera: Camera) -> CameraCfg:
    return CameraCfg(
        prim_path=f"{{ENV_REGEX_NS}}/{CAMERA}",
        width=camera.drawn_px,
        height=camera.drawn_px,
        data_types=["rgb", "depth", _LABELS],
        spawn=sim.PinholeCameraCfg(
            focal_length=_APERTURE * camera.focal_px / camera.drawn_px,
            horizontal_aperture=_APERTURE,
            clipping_range=(0.05, FAR_M),
        ),
        update_latest_camera_pose=True,
        renderer_cfg=NewtonWarpRendererCfg(
            use_cuda_graph=torch.cuda.is_available(), colorize_semantic_segmentation=False
        ),
    )


def aim(env: ManagerBasedRLEnv, slots: list[int]) -> None:
    reader, quaternions = StateReader.of(env), np.zeros((len(slots), 4))
    poses = [reader.task.scene.camera.pose(reader.drive.setups[slot].camera_shifts.get(CAMERA)) for slot in slots]
    for quaternion, (_, axes) in zip(quaternions, poses, strict=True):
        mujoco.mju_mat2Quat(quaternion, axes.ravel())
    eyes = as_tensor([eye for eye, _ in poses], env) + env.scene.env_origins[slots]
    env.scene[CAMERA].set_world_poses(eyes, as_tensor(np.roll(quaternions, -1, axis=1), env), slots, "opengl")


def shots(env: ManagerBasedRLEnv, slots: Ints) -> list[Shot]:
    reader, sensor = StateReader.of(env), env.scene[CAMERA]
    if reader.just_written:  # The sensor's last frame is from before the reset.
        env.sim.forward()
        sensor.update(0.0, force_recompute=True)
    rgb, depth, labels = (sensor.data.output[kind].torch.cpu().numpy() for kind in ("rgb", "depth", _LABELS))
    ids = {found["class"]: int(number) for number, found in sensor.data.info[_LABELS]["idToLabels"].items()}
    origins = {name: as_array(env.scene[name].data.root_link_pos_w) for name in reader.task.spec.surfaces}
    return [
        reader.task.scene.camera.shot(
            rgb[slot, ..., :3],
            depth[slot, ..., 0],
            {name: labels[slot, ..., 0] == number for name, number in ids.items()},
            {name: places[slot] for name, places in origins.items()},
            reader.drive.setups[slot].camera_shifts.get(CAMERA),
        )
        for slot in slots.tolist()
    ]
