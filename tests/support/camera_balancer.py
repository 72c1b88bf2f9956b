"""The example's balancer with a camera, which it observes in each of the ways that Isaac Lab's tasks do.

Tests copy this file into a task's folder, beside `balancer.py`.
"""

import gymnasium
import torch
from balancer import Balancer
from isaaclab import sim
from isaaclab.envs import mdp
from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg
from isaaclab.sensors import CameraCfg
from isaaclab.utils import configclass
from isaaclab_newton.renderers import NewtonWarpRendererCfg

HEIGHT = 24
WIDTH = 32


def output(env, data_type):
    return env.scene["tiled_camera"].data.output[data_type].torch


def with_alpha(env):
    return output(env, "rgba") / 255


def halved(env):
    return torch.nn.functional.avg_pool2d(output(env, "rgb").permute(0, 3, 1, 2) / 255, 2)


def brightness_and_joints(env):
    return torch.cat([output(env, "rgb").float().mean(dim=(1, 2)), mdp.joint_pos(env)], dim=1)


def encode(model, images):
    return model(images.permute(0, 3, 1, 2) / 255).tanh()


ENCODERS = {"pool": {"model": lambda: torch.nn.AdaptiveAvgPool2d(2), "inference": encode}}


def term(function, scale=None, **parameters):
    return ObservationTermCfg(func=function, params=parameters, scale=scale)


def group(concatenate=True, **terms):
    config = ObservationGroupCfg(concatenate_terms=concatenate)
    vars(config).update(terms)
    return config


@configclass
class CameraBalancer(Balancer):
    def __post_init__(self):
        super().__post_init__()
        self.scene.env_spacing = 30.0
        self.scene.tiled_camera = CameraCfg(
            prim_path="{ENV_REGEX_NS}/Camera",
            offset=CameraCfg.OffsetCfg(pos=(0.0, -1.0, 1.6), rot=(0.0, 0.0, 0.7071, 0.7071), convention="world"),
            data_types=["rgb", "depth"],
            spawn=sim.PinholeCameraCfg(clipping_range=(0.1, 10.0)),
            height=HEIGHT,
            width=WIDTH,
            renderer_cfg=NewtonWarpRendererCfg(),
        )
        observations = self.observations
        observations.front = group(stacked=term(mdp.image_rgb, channel_first=True, frame_stack=3))
        observations.side = group(fixed_mean=term(mdp.image_rgb, scale=2.0, channel_first=True, mean=0.5))
        observations.rgbd = group(colour=term(mdp.image_rgb), distance=term(mdp.image_depth, data_type="depth"))
        observations.others = group(
            concatenate=False,
            centred=term(mdp.image_rgb),
            raw=term(mdp.image_rgb, normalize=False),
            rgba=term(with_alpha),
            halved=term(halved),
            history=ObservationTermCfg(func=mdp.image_rgb, history_length=2, flatten_history_dim=False),
            depths=term(mdp.image_depth, data_type="depth", channel_first=True, frame_stack=2, tanh_scale=2.0),
            features=term(mdp.image_features, scale=3.0, model_zoo_cfg=ENCODERS, model_name="pool"),
            mixed=term(brightness_and_joints),
        )


gymnasium.register(
    "Camera-Balancer-v0",
    "isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": CameraBalancer},
)
