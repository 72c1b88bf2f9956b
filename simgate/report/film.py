"""An episode as a video. A worker draws its pictures, and this captions and encodes them."""

import io
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.rollout.loop.monitors import EVENTS
from simgate.rollout.loop.traces import APPLIED, EVENT_COUNTS, STATE, Trace
from simgate.system import interpreter
from simgate.tasks.registry import Task
from simgate.tasks.source import IN_ZOO
from simgate.workspace.folder import WorkspaceFolder

SIZE = 640, 480


def film(
    workspace: WorkspaceFolder,
    task: Task,
    drawn: Draw,
    trace: Trace,
    caption: str,
    size: tuple[int, int] = SIZE,
    most_hz: int = 25,
) -> bytes:
    """Return it as MP4, in real time. What a policy that looks was shown is set into its corner.

    Where there can be no video, an InputError says why.
    """
    if task.kind == "isaaclab":
        raise InputError("simgate does not draw an Isaac Lab task of your own.")
    width, height = size
    period_s = task.spec.period_s
    last = len(trace[STATE]) - 1
    every = max(round(1 / period_s / most_hz), 1)
    ticks = [*range(0, last, every), last]
    shown = next((trace[name] for name in task.spec.images if name in trace and trace[name].ndim == 4), None)
    data = io.BytesIO()
    with av.open(data, "w", "mp4") as container:
        video = container.add_stream("libx264", Fraction(1 / period_s / every).limit_denominator(1000))
        video.codec_context.width = width
        video.codec_context.height = height
        video.codec_context.pix_fmt = "yuv420p"
        for tick, picture in zip(ticks, _pictures(workspace, task, drawn, trace, ticks, size), strict=True):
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
    return data.getvalue()


def _pictures(
    workspace: WorkspaceFolder, task: Task, drawn: Draw, trace: Trace, ticks: list[int], size: tuple[int, int]
) -> Iterator[Image.Image]:
    # MuJoCo draws a task of the zoo, and a team's interpreter may have only Isaac Lab.
    python = None if task.kind == IN_ZOO else workspace.python
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=workspace.state) as scratch:
        folder = Path(scratch)
        np.save(folder / "states.npy", trace[STATE])
        np.save(folder / "actions.npy", trace.get(APPLIED, np.zeros(0)))
        question = {
            "task": task.source,
            "seed": drawn.seed,
            "faults": [fault.stored() for fault in drawn.faults],
            "time_limit_s": drawn.time_limit_s,
            "ticks": ticks,
            "size": size,
            "folder": scratch,
        }
        interpreter.ask(python, "simgate.engines.footage", question, workspace.log("rollout"))
        for number in range(len(ticks)):
            yield ImageOps.pad(Image.fromarray(np.load(folder / f"{number}.npy")), size)


def still(video: bytes, at_s: float) -> bytes:
    """As JPEG."""
    data = io.BytesIO()
    with av.open(io.BytesIO(video), "r") as container:
        frame = min(container.decode(video=0), key=lambda one: abs((one.time or 0) - at_s))
        Image.fromarray(frame.to_ndarray(format="rgb24")).save(data, "jpeg", quality=80)
    return data.getvalue()
