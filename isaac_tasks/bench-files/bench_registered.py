"""The bench as a task that is registered with Isaac Lab, as a team's is.

It borrows the scene that simgate builds for the batched bench.
"""

from pathlib import Path
from typing import Any

import gymnasium
from bench_terms import add_terms
from isaaclab.envs import mdp
from isaaclab.managers import ObservationTermCfg, SceneEntityCfg

from simgate.conformance.bench_parts import EYE
from simgate.faults.base import CAMERA, Structure
from simgate.isaac_tasks.batched.config import configure  # type: ignore[import-not-found]  # noqa: TID251
from simgate.tasks.source import TaskSource


def without_camera(structure: Structure = ()) -> Any:
    """Return the bench's configuration, with no image among its observations."""
    folder = str(Path(__file__).parent)
    source = TaskSource("bench", "batched", folder, folder, {"entry": "bench_batched.py:Bench"})
    config = configure(source, structure)
    del config.events["draws"]
    add_terms(config)
    return config


def with_camera() -> Any:
    """Return the bench's configuration, with a camera that looks at the crate."""
    config = without_camera(structure=((CAMERA, ""),))
    offset = config.scene.camera.offset
    offset.pos = EYE
    offset.rot = (0.3826834, 0.0, 0.0, 0.9238795)
    offset.convention = "opengl"
    picture = {"sensor_cfg": SceneEntityCfg("camera"), "normalize": False}
    config.observations["policy"].rgb = ObservationTermCfg(func=mdp.image_rgb, params=picture)
    return config


CONFIGURATIONS = {"ConformanceBench-Isaac-v0": with_camera, "ConformanceBench-NoCamera-v0": without_camera}
for task_id, entry in CONFIGURATIONS.items():
    gymnasium.register(
        task_id, "isaaclab.envs:ManagerBasedRLEnv", disable_env_checker=True, kwargs={"env_cfg_entry_point": entry}
    )
