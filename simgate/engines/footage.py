"""Draw the pictures of a recorded episode. It runs in a worker, since only workers import a task's code."""

import json
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.engines.task_code import blame
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.catalogue import structure_of
from simgate.tasks.source import TaskSource

Picture = NDArray[np.uint8]
Size = Sequence[int]
"""The width and the height, in pixels."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Read `states.npy` and `actions.npy` in the folder that the question names, and write each picture there."""
    asked = json.loads(question)
    folder = Path(asked["folder"])
    source = TaskSource(**asked["task"])
    draw = Draw(asked["seed"], tuple(map(FaultDraw.from_stored, asked["faults"])), asked["time_limit_s"])
    try:
        if source.kind == "gymnasium":
            pictures = _from_gymnasium(source, draw, np.load(folder / "actions.npy"), asked["ticks"])
        else:
            pictures = _from_states(source, draw, np.load(folder / "states.npy")[asked["ticks"]], asked["size"])
        for number, picture in enumerate(pictures):
            np.save(folder / f"{number}.npy", picture)
        answer = {}
    except Exception as error:
        traceback.print_exc()
        answer = {"error": blame(error)}
    answers.write(json.dumps(answer) + "\n")


def _from_states(source: TaskSource, draw: Draw, states: Floats, size: Size) -> Iterator[Picture]:
    """MuJoCo draws it, whichever engine ran it."""
    from simgate.engines.mujoco.engine import MujocoBatchedEnv
    from simgate.engines.mujoco.props import MAY_BE_BUILT_FOR
    from simgate.engines.mujoco.viewer import Viewer, heaviest_mover

    structure = structure_of(draw, False, () if source.is_batched else MAY_BE_BUILT_FOR)
    stepper = MujocoBatchedEnv.open(source, 1, structure).stepper
    stepper.start(0, draw)
    model = stepper.worlds[0].model
    # Shadows, smoothing and reflections are slow on a CPU.
    model.vis.quality.shadowsize = 0
    model.vis.quality.offsamples = 0
    model.mat_reflectance[:] = 0
    distance_m = stepper.audience(0).distance
    with closing(Viewer(model, *size)) as viewer:
        if not (model.geom_group[model.body_rootid[model.geom_bodyid] == heaviest_mover(model)] < 3).any():
            viewer.show_hidden_groups()
        for state in states:
            data = stepper.posed(0, state)
            camera = stepper.audience(0)
            camera.distance = distance_m
            viewer.show_through(model, data, camera)
            yield viewer.pixels()[0]


def _from_gymnasium(source: TaskSource, draw: Draw, actions: Floats, ticks: Sequence[int]) -> Iterator[Picture]:
    """Its state is hidden, so it is driven again by the actions that reached it, and draws itself."""
    from simgate.engines.gymnasium.engine import GymnasiumBatchedEnv

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Gymnasium's small environments draw with pygame.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    with closing(GymnasiumBatchedEnv(source, 1, (), filmed=True)) as envs:
        slots = np.array([0])
        envs.reset(slots, [draw])
        for tick in range(ticks[-1] + 1):
            errors: Any = envs.read(slots).errors
            if errors:
                raise InputError(errors[0])
            if tick in ticks:
                yield envs.picture(0)
            if tick < ticks[-1]:
                envs.step(slots, actions[tick : tick + 1].astype(np.float64))
