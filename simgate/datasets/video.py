"""The videos of a LeRobot dataset."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from simgate.errors import InputError, describe

Pictures = NDArray[np.uint8]
"""(frames, height, width, 3)."""
_KEY_EVERY = 8
"""A trainer seeks to each frame that it draws."""


def _settings(shape: tuple[int, ...], lossy: bool) -> tuple[str, str, int]:
    """The encoder, the pixel format and the quality. Halved colours need even sides."""
    if not lossy:
        return "libx264rgb", "rgb24", 0
    return "libx264", "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p", 20


def video_info(shape: tuple[int, ...], fps: float, lossy: bool) -> dict[str, object]:
    _, pixels, quality = _settings(shape, lossy)
    facts = {"height": shape[0], "width": shape[1], "codec": "h264", "pix_fmt": pixels.replace("rgb24", "gbrp")}
    facts |= {"fps": fps, "channels": 3, "g": _KEY_EVERY, "crf": quality}
    return {f"video.{key}": value for key, value in facts.items()} | {"has_audio": False, "is_depth_map": False}


def encode(episodes: Iterable[Pictures], shape: tuple[int, ...], fps: float, lossy: bool) -> bytes:
    """One after another, as MP4. One thread gives the same bytes on any machine."""
    (encoder, pixels, quality), data = _settings(shape, lossy), io.BytesIO()
    options = {"crf": str(quality), "preset": "veryfast", "g": str(_KEY_EVERY), "bf": "0", "threads": "1"}
    with av.open(data, "w", "mp4") as container:
        stream = container.add_stream(encoder, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = shape[0], shape[1], pixels
        for picture in (picture for pictures in episodes for picture in pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return data.getvalue()


def decode(path: Path, from_s: float, frames: int, fps: float) -> Pictures:
    found = []
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.video[0]
            container.seek(max(int(from_s / (stream.time_base or 1)) - 1, 0), stream=stream)
            for frame in container.decode(stream):
                if (frame.time or 0) > from_s - 0.5 / fps:
                    found.append(frame.to_ndarray(format="rgb24"))
                if len(found) == frames:
                    return np.stack(found)
    except (av.FFmpegError, OSError, IndexError) as error:
        raise InputError(f"{path} cannot be read: {describe(error)}") from error
    raise InputError(f"{path} has {len(found):,} frames from {from_s:g} s on, and its episode has {frames:,}.")
