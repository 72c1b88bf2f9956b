"""Draw the pictures of a recorded episode. It runs in a worker, since only workers import a task's code."""

import json
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.engines.scenery import Scenery
from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.catalogue import structure_of
from simgate.tasks.source import TaskSource

Picture = NDArray[np.uint8]
Size = Sequence[int]
"""The width and the height, in pixels."""
_FIRST_HIDDEN_GROUP = 3
"""By default, MuJoCo draws only the geoms of lower groups."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Read an episode from the files in the folder that the question names, and write each picture there."""
    request = json.loads(question)
    folder = Path(request["folder"])
    source = TaskSource(**request["task"])
    faults = tuple(FaultDraw.from_stored(fault) for fault in request["faults"])
    draw = Draw(request["seed"], faults, request["time_limit_s"])
    try:
        if (folder / "scenery.npz").is_file():
            scenery = Scenery.read(folder / "scenery.npz")
            poses = np.load(folder / "poses.npy")
            pictures = draw_poses(scenery, poses, request["period_s"], request["ticks"], request["size"])
        elif source.kind == "gymnasium":
            actions = np.load(folder / "actions.npy")
            pictures = _from_gymnasium(source, draw, actions, request["ticks"])
        else:
            states = np.load(folder / "states.npy")[request["ticks"]]
            pictures = _from_states(source, draw, states, request["size"])
        for number, picture in enumerate(pictures):
            np.save(folder / f"{number}.npy", picture)
        answer = {}
    except Exception as error:
        traceback.print_exc()
        answer = {"error": describe_user_error(error)}
    answers.write(json.dumps(answer) + "\n")


def _from_states(source: TaskSource, draw: Draw, states: Floats, size: Size) -> Iterator[Picture]:
    """Yield a picture of each recorded state. MuJoCo draws it, whichever engine ran the episode."""
    from simgate.engines.mujoco.engine import MujocoBatchedEnv
    from simgate.engines.mujoco.prop_model import MAY_NEED_ANOTHER_MODEL
    from simgate.engines.mujoco.viewer import Viewer, heaviest_mover

    structural_faults = () if source.is_batched else MAY_NEED_ANOTHER_MODEL
    structure = structure_of(draw, False, structural_faults)
    stepper = MujocoBatchedEnv.open(source, 1, structure).stepper
    stepper.start(0, draw)
    model = stepper.simulations[0].model
    # Shadows, smoothing and reflections are slow on a CPU.
    model.vis.quality.shadowsize = 0
    model.vis.quality.offsamples = 0
    model.mat_reflectance[:] = 0
    distance_m = stepper.video_camera(0).distance  # It stays as at the start, so that the video does not zoom.
    with closing(Viewer(model, *size)) as viewer:
        is_robot = model.body_rootid[model.geom_bodyid] == heaviest_mover(model)
        if (model.geom_group[is_robot] >= _FIRST_HIDDEN_GROUP).all():
            viewer.show_hidden_groups()
        for state in states:
            data = stepper.posed_data(0, state)
            camera = stepper.video_camera(0)
            camera.distance = distance_m
            viewer.update_scene(model, data, camera)
            rgb, _ = viewer.pixels()
            yield rgb


def draw_poses(scenery: Scenery, poses: Floats, period_s: float, ticks: Sequence[int], size: Size) -> Iterator[Picture]:
    """Yield a picture at each of the ticks, with the bodies where `poses` has them. Nothing is simulated."""
    import mujoco

    from simgate.engines.mujoco.scenery_camera import clear_camera, frame_episode
    from simgate.engines.mujoco.scenery_model import build_model, place_bodies
    from simgate.engines.mujoco.viewer import Viewer

    framing = frame_episode(scenery, poses, period_s)
    model = build_model(scenery, poses.shape[1], framing.region_m)
    data = mujoco.MjData(model)
    place_bodies(model, data, poses[0])
    camera = clear_camera(model, data, framing, robot_m=poses[:, : scenery.robot_body_count, :3].mean(axis=1))
    with closing(Viewer(model, *size)) as viewer:
        viewer.show_back_faces()
        for tick in ticks:
            place_bodies(model, data, poses[tick])
            camera.lookat = framing.targets_m[tick]
            viewer.update_scene(model, data, camera)
            rgb, _ = viewer.pixels()
            yield rgb


def _from_gymnasium(source: TaskSource, draw: Draw, actions: Floats, ticks: Sequence[int]) -> Iterator[Picture]:
    """Yield a picture at each of the ticks.

    The environment's state is hidden, so it is driven again by the actions that reached it, and draws itself.
    """
    from simgate.engines.gymnasium.engine import GymnasiumBatchedEnv

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Gymnasium's small environments draw with pygame.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    with closing(GymnasiumBatchedEnv(source, size=1, structure=(), filmed=True)) as env:
        slots = np.array([0])
        env.reset(slots, [draw])
        for tick in range(ticks[-1] + 1):
            errors = env.read(slots).errors
            if errors:
                raise InputError(errors[0])
            if tick in ticks:
                yield env.picture(0)
            if tick < ticks[-1]:
                env.step(slots, actions[tick : tick + 1].astype(np.float64))
