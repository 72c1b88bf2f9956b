"""An episode as a video. MuJoCo draws it from the recorded states, whichever engine ran it."""

import io
from collections.abc import Callable
from fractions import Fraction

import av
import mujoco
import numpy as np
from PIL import Image, ImageDraw

from simgate.arrays import Floats
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.rollout.monitors import EVENTS
from simgate.rollout.mujoco_engine import MujocoEnvs
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.own.model_engine import ModelEnvs
from simgate.rollout.traces import EVENT_COUNTS, STATE, Trace
from simgate.tasks.builtin import BUILTIN
from simgate.tasks.registry import Task

SIZE = 640, 480
KINDS = ("builtin", "mujoco")
"""Of the tasks whose model MuJoCo has."""
Stage = tuple[Viewer, Callable[[Floats], None]]
"""With what poses it, from a state."""


def film(task: Task, drawn: Draw, trace: Trace, caption: str, size: tuple[int, int] = SIZE, most_hz: int = 25) -> bytes:
    """As MP4, in real time. What a policy that looks was shown is set into its corner."""
    (viewer, pose), data = (_builtin if task.kind == "builtin" else _own)(task, drawn, size), io.BytesIO()
    width, height = size
    period_s, last = task.spec.period_s, len(trace[STATE]) - 1
    every = max(round(1 / period_s / most_hz), 1)
    shown = next((trace[name] for name in task.spec.images if name in trace and trace[name].ndim == 4), None)
    with av.open(data, "w", "mp4") as container:
        video = container.add_stream("libx264", Fraction(1 / period_s / every).limit_denominator(1000))
        codec = video.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        for tick in (*range(0, last, every), last):
            pose(trace[STATE][tick])
            picture = Image.fromarray(viewer.pixels()[0])
            if shown is not None:
                seen = Image.fromarray(shown[min(tick, len(shown) - 1)])
                inset = height // 3 * seen.width // seen.height, height // 3
                picture.paste(seen.resize(inset, Image.Resampling.NEAREST), (width - inset[0], height - inset[1]))
            events = zip(EVENTS, trace[EVENT_COUNTS][tick], strict=True)
            happened = "".join(f"   {name.replace('_', ' ')}" for name, times in events if times)
            pen = ImageDraw.Draw(picture)
            pen.rectangle((0, 0, width, 26), "black")
            pen.text((8, 4), f"{tick * period_s:.2f} s   {caption}{happened}", "white", font_size=15)
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(video.encode())
    viewer.close()
    return data.getvalue()


def still(video: bytes, at_s: float) -> bytes:
    """As JPEG."""
    data = io.BytesIO()
    with av.open(io.BytesIO(video), "r") as container:
        frame = min(container.decode(video=0), key=lambda one: abs((one.time or 0) - at_s))
        Image.fromarray(frame.to_ndarray(format="rgb24")).save(data, "jpeg", quality=80)
    return data.getvalue()


def _builtin(task: Task, drawn: Draw, size: tuple[int, int]) -> Stage:
    built = BUILTIN[task.name].built(structure_of(drawn, looks=False))
    envs = MujocoEnvs(built, 1)
    envs.reset(np.array([0]), [drawn])
    [model], (eye, axes) = envs.models, built.scene.audience.pose()
    viewer = Viewer(model, *size)
    return viewer, lambda state: viewer.show(model, state[: model.nq], eye, axes)


def _own(task: Task, drawn: Draw, size: tuple[int, int]) -> Stage:
    """The camera follows the heaviest thing that moves."""
    episode, camera = ModelEnvs(task.source, 1, ()).begin(Draw(drawn.seed)), mujoco.MjvCamera()
    model, data = episode.model, episode.data
    model.vis.quality.shadowsize, model.vis.quality.offsamples, model.mat_reflectance[:] = 0, 0, 0  # Slow on a CPU.
    viewer, moving = Viewer(model, *size), np.unique(model.body_rootid[model.jnt_bodyid])
    root = max(moving, key=lambda body: model.body_subtreemass[body], default=0)
    own = model.body_rootid[model.geom_bodyid] == root
    reach_m = np.linalg.norm(data.geom_xpos[own] - data.subtree_com[root], axis=1) + model.geom_rbound[own]
    camera.distance, camera.azimuth, camera.elevation = 4.5 * reach_m.max(initial=0.1), 120, -20
    if not (model.geom_group[own] < 3).any():
        viewer.show_hidden_groups()

    def pose(state: Floats) -> None:
        data.qpos = state[: model.nq]
        mujoco.mj_fwdPosition(model, data)
        camera.lookat = data.subtree_com[root]
        viewer.show_through(model, data, camera)

    return viewer, pose
