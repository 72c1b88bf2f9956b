"""An episode as a video. MuJoCo draws it from the recorded states, whichever engine ran it."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

from simgate.faults.base import RGB, Draw
from simgate.rollout.monitors import EVENTS
from simgate.rollout.mujoco_engine import MujocoEnvs
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.traces import EVENT_COUNTS, STATE, Trace
from simgate.tasks.scene import BuiltinTask

WIDTH, HEIGHT, INSET = 640, 480, 160


def film(task: BuiltinTask, drawn: Draw, trace: Trace, caption: str) -> bytes:
    """As MP4, in real time. What a policy that looks was shown is set into its corner."""
    envs, data = MujocoEnvs(task, 1), io.BytesIO()
    envs.reset(np.array([0]), [drawn])
    [model], (eye, axes) = envs.models, task.scene.audience.pose()
    viewer = Viewer(model, WIDTH, HEIGHT)
    with av.open(data, "w", "mp4") as container:
        video = container.add_stream("libx264", Fraction(1 / task.spec.period_s).limit_denominator(1000))
        video.width, video.height, video.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for tick, (state, events) in enumerate(zip(trace[STATE], trace[EVENT_COUNTS], strict=True)):
            viewer.show(model, state[: model.nq], eye, axes)
            picture = Image.fromarray(viewer.pixels()[0])
            if RGB in trace:
                seen = Image.fromarray(trace[RGB][min(tick, len(trace[RGB]) - 1)])
                picture.paste(seen.resize((INSET, INSET), Image.Resampling.NEAREST), (WIDTH - INSET, HEIGHT - INSET))
            happened = "".join(
                f"   {name.replace('_', ' ')}" for name, times in zip(EVENTS, events, strict=True) if times
            )
            pen = ImageDraw.Draw(picture)
            pen.rectangle((0, 0, WIDTH, 26), "black")
            pen.text((8, 4), f"{tick * task.spec.period_s:.2f} s   {caption}{happened}", "white", font_size=15)
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(video.encode())
    viewer.close()
    return data.getvalue()
