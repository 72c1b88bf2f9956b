"""Encode and decode the videos of a LeRobot dataset."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from simgate.errors import InputError, describe_error

RgbFrames = NDArray[np.uint8]
"""Colour images, as (frames, height, width, 3)."""
_KEYFRAME_INTERVAL = 8
"""Keyframes are close together because a trainer seeks to each frame that it draws."""


@dataclass(frozen=True)
class _Encoding:
    encoder: str
    pixel_format: str
    crf: int
    """x264's constant rate factor. 0 is lossless."""


def _choose_encoding(shape: tuple[int, ...], lossy: bool) -> _Encoding:
    if not lossy:
        return _Encoding("libx264rgb", "rgb24", crf=0)
    has_odd_side = shape[0] % 2 or shape[1] % 2
    pixel_format = "yuv444p" if has_odd_side else "yuv420p"  # Colour at half resolution needs even sides.
    return _Encoding("libx264", pixel_format, crf=20)


def video_info(shape: tuple[int, ...], fps: float, lossy: bool) -> dict[str, object]:
    """Return the `info` of a video feature in info.json."""
    encoding = _choose_encoding(shape, lossy)
    return {
        "video.height": shape[0],
        "video.width": shape[1],
        "video.codec": "h264",
        "video.pix_fmt": encoding.pixel_format.replace("rgb24", "gbrp"),  # H.264 stores RGB in planes.
        "video.fps": fps,
        "video.channels": 3,
        "video.g": _KEYFRAME_INTERVAL,
        "video.crf": encoding.crf,
        "has_audio": False,
        "is_depth_map": False,
    }


def encode(episodes: Iterable[RgbFrames], shape: tuple[int, ...], fps: float, lossy: bool) -> bytes:
    """Encode the episodes, one after another, as an MP4 file."""
    encoding = _choose_encoding(shape, lossy)
    options = {
        "crf": str(encoding.crf),
        "preset": "veryfast",
        "g": str(_KEYFRAME_INTERVAL),
        "bf": "0",
        "threads": "1",  # One thread gives the same bytes on any machine.
    }
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream(encoding.encoder, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height = shape[0]
        codec.width = shape[1]
        codec.pix_fmt = encoding.pixel_format
        for images in episodes:
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())  # Flush the encoder.
    return buffer.getvalue()


def decode(path: Path, from_s: float, frames: int, fps: float) -> RgbFrames:
    """Decode `frames` frames of a video, starting with the one at `from_s`."""
    images = []
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.video[0]
            # Seeking lands on an earlier keyframe, so the frames before `from_s` are skipped.
            start = int(from_s / (stream.time_base or 1))
            container.seek(max(start - 1, 0), stream=stream)
            for frame in container.decode(stream):
                if (frame.time or 0) > from_s - 0.5 / fps:
                    images.append(frame.to_ndarray(format="rgb24"))
                if len(images) == frames:
                    return np.stack(images)
    except (av.FFmpegError, OSError, IndexError) as error:
        raise InputError(f"{path} cannot be read: {describe_error(error)}") from error
    raise InputError(f"{path} has {len(images):,} frames from {from_s:g} s on, and its episode has {frames:,}.")
