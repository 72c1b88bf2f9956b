"""Make a video of an episode. A worker draws the frames, and this module captions and encodes them."""

import io
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from simgate.engines.scenery import BODY_POSES, Scenery
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.rollout.loop.buffers import Trace
from simgate.rollout.loop.monitors import EVENTS
from simgate.rollout.loop.traces import APPLIED, EVENT_COUNTS, STATE
from simgate.system import interpreter
from simgate.tasks.registry import Task
from simgate.tasks.source import BUILTIN_KIND
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import WorkspaceFolder

_CAPTION_HEIGHT_PX = 26


def make_video(
    workspace: WorkspaceFolder,
    task: Task,
    draw: Draw,
    trace: Trace,
    caption: str,
    size: tuple[int, int] = (640, 480),
    frame_rate_hz: int = 25,
) -> bytes:
    """Return the episode as an MP4 video that plays in real time.

    `size` is the width and height in pixels. A frame is drawn every so many ticks, as near to `frame_rate_hz` as that
    allows. If the policy uses images, what it was shown is set into a corner. Where there can be no video, an
    InputError says why.
    """
    scenery = _scenery_of(task, trace)
    if scenery and scenery.omitted:
        caption += f"   (not drawn: {', '.join(scenery.omitted)})"
    width, height = size
    period_s = task.spec.period_s
    last_tick = len(trace[STATE]) - 1
    ticks_per_frame = max(round(1 / period_s / frame_rate_hz), 1)
    ticks = [*range(0, last_tick, ticks_per_frame), last_tick]
    policy_images = _policy_images(task, trace)

    data = io.BytesIO()
    with av.open(data, "w", "mp4") as container:
        actual_rate_hz = Fraction(1 / period_s / ticks_per_frame).limit_denominator(1000)
        stream = container.add_stream("libx264", actual_rate_hz)
        stream.codec_context.width = width
        stream.codec_context.height = height
        stream.codec_context.pix_fmt = "yuv420p"
        frames = _draw_frames(workspace, task, draw, trace, scenery, ticks, size)
        for tick, frame in zip(ticks, frames, strict=True):
            if policy_images is not None:
                _add_inset(frame, policy_images[min(tick, len(policy_images) - 1)])
            _add_caption(frame, f"{tick * period_s:.2f} s   {caption}{_events_so_far(trace, tick)}")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        container.mux(stream.encode())  # Flush the encoder.
    return data.getvalue()


def still_frame(video: bytes, time_s: float) -> bytes:
    """Return the video's frame that is nearest to `time_s`, as a JPEG file."""
    data = io.BytesIO()
    with av.open(io.BytesIO(video), "r") as container:
        nearest = min(container.decode(video=0), key=lambda frame: abs((frame.time or 0) - time_s))
        Image.fromarray(nearest.to_ndarray(format="rgb24")).save(data, "jpeg", quality=80)
    return data.getvalue()


def _scenery_of(task: Task, trace: Trace) -> Scenery | None:
    """Return the shapes to draw at the trace's poses, or None for a task that is drawn from its own model or code."""
    if not (isinstance(task, WorkspaceTask) and task.has_scenery):
        return None
    if BODY_POSES not in trace:
        raise InputError(
            "An earlier release stored this trajectory, without the poses of its bodies. "
            "`simgate replay --again` runs the episode anew, and films that."
        )
    return Scenery.read(task.scenery_file()).of_episode(trace)


def _policy_images(task: Task, trace: Trace) -> NDArray[Any] | None:
    """Return the first camera's colours that the trace has, with the shape (ticks, height, width, channels)."""
    for name in task.spec.colour_views if task.spec.views else task.spec.images:
        if name in trace and trace[name].ndim == 4:
            return trace[name]
    return None


def _draw_frames(
    workspace: WorkspaceFolder,
    task: Task,
    draw: Draw,
    trace: Trace,
    scenery: Scenery | None,
    ticks: list[int],
    size: tuple[int, int],
) -> Iterator[Image.Image]:
    """Have a worker draw the scene at each of the ticks, and yield the images, padded to `size`."""
    # MuJoCo draws the built-in tasks and all sceneries, and the team's interpreter may have only Isaac Lab.
    python = None if task.kind == BUILTIN_KIND or scenery else task.python
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=workspace.state) as scratch:
        folder = Path(scratch)
        np.save(folder / "states.npy", trace[STATE])
        np.save(folder / "actions.npy", trace.get(APPLIED, np.zeros(0)))
        if scenery:
            (folder / "scenery.npz").write_bytes(scenery.to_bytes())
            np.save(folder / "poses.npy", trace[BODY_POSES].astype(np.float64))
        request = {
            "task": task.source,
            "seed": draw.seed,
            "faults": [fault.stored() for fault in draw.faults],
            "time_limit_s": draw.time_limit_s,
            "period_s": task.spec.period_s,
            "ticks": ticks,
            "size": size,
            "folder": scratch,
        }
        interpreter.ask(python, "simgate.engines.footage", request, workspace.log("rollout"))
        for number in range(len(ticks)):
            yield ImageOps.pad(Image.fromarray(np.load(folder / f"{number}.npy")), size)


def _add_inset(frame: Image.Image, pixels: NDArray[Any]) -> None:
    """Paste an image into the frame's bottom right corner, at a third of the frame's height."""
    image = Image.fromarray(pixels)
    height = frame.height // 3
    width = height * image.width // image.height
    inset = image.resize((width, height), Image.Resampling.NEAREST)
    frame.paste(inset, (frame.width - width, frame.height - height))


def _add_caption(frame: Image.Image, text: str) -> None:
    pen = ImageDraw.Draw(frame)
    pen.rectangle((0, 0, frame.width, _CAPTION_HEIGHT_PX), "black")
    pen.text((8, 4), text, "white", font_size=15)


def _events_so_far(trace: Trace, tick: int) -> str:
    """Return the names of the events that have happened by this tick, each after a gap."""
    text = ""
    for name, times in zip(EVENTS, trace[EVENT_COUNTS][tick], strict=True):
        if times:
            text += "   " + name.replace("_", " ")
    return text
