"""Write a LeRobot dataset, one batch of episodes at a time. A subclass for each version of the format lays it out."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from simgate.datasets import statistics, video
from simgate.datasets.features import Feature, Frames
from simgate.datasets.parquet import column_values, frame_column, nested_lists
from simgate.datasets.statistics import Statistics
from simgate.datasets.video import RgbFrames
from simgate.fleet.logs.lerobot import INFO_PATH
from simgate.workspace.storage import write_atomic

INDEX_FEATURES = {
    "timestamp": Feature("float32", (1,)),
    "frame_index": Feature("int64", (1,)),
    "episode_index": Feature("int64", (1,)),
    "index": Feature("int64", (1,)),
    "task_index": Feature("int64", (1,)),
}
"""The features by which LeRobot locates a frame. Every dataset has them."""

_METADATA_COLUMNS = {
    "origin": pa.string(),
    "scenario": pa.string(),
    "faults": pa.string(),
    "source": pa.string(),
    "seed": pa.int64(),
    "twin": pa.int64(),
    "source_episode": pa.int64(),
    "on_edge": pa.bool_(),
    "counterfactual": pa.bool_(),
    "success": pa.bool_(),
    "violation": pa.bool_(),
    "marks": pa.list_(pa.string()),
}
"""The columns that simgate adds to LeRobot's table of episodes."""

TASK_NAME = "task_name"
"""The further column of a dataset of several tasks. It has simgate's name of each synthetic episode's task."""

STATS_PATH = "meta/stats.json"
FILES_PER_CHUNK = 1000

# The sample from which quantiles are taken has at most about this many frames, and this many values in all.
_MAX_SAMPLE_FRAMES = 50_000
_MAX_SAMPLE_VALUES = 5_000_000


@dataclass(frozen=True)
class LeRobotEpisode:
    """An episode, synthetic or real, that is ready to be written."""

    frames: Frames
    instructions: Mapping[int, str]
    """What LeRobot calls the task, by the frame from which each text applies. The first applies from frame 0."""
    metadata: Mapping[str, object]
    """Its values for the columns that simgate adds to the table of episodes. A missing one is null."""
    labels: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)
    """The object label of each pixel, by view, for COCO."""

    @property
    def length(self) -> int:
        return len(next(iter(self.frames.values())))

    def task_indices(self, instructions: Sequence[str]) -> NDArray[np.intp]:
        """Return the index of each frame's instruction among those of the dataset."""
        indices = [instructions.index(text) for text in self.instructions.values()]
        return np.repeat(indices, np.diff([*self.instructions, self.length]))


@dataclass(frozen=True)
class WritePosition:
    """How much of a dataset has been written."""

    files: int = 0
    """The number of batches, each of which is one file of frames in v3.0."""
    episodes: int = 0
    frames: int = 0


@dataclass(frozen=True)
class LeRobotWriter(ABC):
    """Writes a dataset's files. The caller keeps the position and the instructions, so that an export can resume."""

    folder: Path
    scratch: Path
    """A folder for files that last until the dataset is whole."""
    features: Mapping[str, Feature]
    fps: float
    lossy: bool
    has_many_tasks: bool

    version: ClassVar[str]
    data_path: ClassVar[str]
    """The pattern of the path of a file of frames."""
    video_path: ClassVar[str]

    def add(
        self, episodes: Sequence[LeRobotEpisode], position: WritePosition, instructions: Sequence[str]
    ) -> WritePosition:
        """Write the next batch of episodes, and return the new position. A frame refers to `instructions` by index."""
        lengths = np.array([episode.length for episode in episodes])
        ends = np.cumsum(lengths)
        starts = ends - lengths
        episode_indices = position.episodes + np.arange(len(episodes))
        frame_count = int(ends[-1])

        ticks = np.arange(frame_count) - np.repeat(starts, lengths)
        index_values = {
            "timestamp": self._timestamps(ticks),
            "frame_index": ticks,
            "episode_index": np.repeat(episode_indices, lengths),
            "index": position.frames + np.arange(frame_count),
            "task_index": np.concatenate([episode.task_indices(instructions) for episode in episodes]),
        }
        episode_columns: dict[str, Any] = {
            "episode_index": episode_indices,
            "tasks": [list(dict.fromkeys(episode.instructions.values())) for episode in episodes],
            "length": lengths,
            "dataset_from_index": position.frames + starts,
            "dataset_to_index": position.frames + ends,
        }
        for name, arrow_type in self._metadata_columns.items():
            episode_columns[name] = pa.array([episode.metadata.get(name) for episode in episodes], arrow_type)

        frame_columns = {}
        for key, feature in self._all_features.items():
            if key in index_values:
                arrays = [index_values[key][:, None]]
            else:
                arrays = [episode.frames[key] for episode in episodes]
            if feature.dtype == "video":
                episode_columns.update(self._write_videos(key, arrays, position))
            elif feature.dtype == "image":
                frame_columns[key] = _depth_column(arrays)
            else:
                arrays = [np.concatenate(arrays)]
                frame_columns[key] = frame_column(arrays[0])
            if _has_statistics(feature):
                episode_columns.update(_statistics_columns(key, feature, arrays, lengths))

        self._write_tables(pa.table(frame_columns), pa.table(episode_columns), position)
        return WritePosition(
            files=position.files + 1,
            episodes=position.episodes + len(episodes),
            frames=position.frames + frame_count,
        )

    def finish(self, end: WritePosition, instructions: Sequence[str], robot_type: str | None) -> None:
        """Write the dataset's metadata. LeRobot opens nothing that lacks info.json, so that comes last."""
        self._write_metadata(end, instructions)
        info = {
            "codebase_version": self.version,
            "robot_type": robot_type,
            "total_episodes": end.episodes,
            "total_frames": end.frames,
            "total_tasks": len(instructions),
            "chunks_size": FILES_PER_CHUNK,
            **self._sizes(end),
            "fps": self.fps,
            "splits": {"train": f"0:{end.episodes}"},
            "data_path": self.data_path,
            "video_path": self.video_path if self._video_keys else None,
            "features": {key: self._describe(feature) for key, feature in self._all_features.items()},
        }
        self._write_json(INFO_PATH, info)

    @abstractmethod
    def _write_videos(self, key: str, videos: Sequence[RgbFrames], position: WritePosition) -> dict[str, Any]:
        """Write one camera's video of each episode in a batch. Return any columns that say where they are."""

    @abstractmethod
    def _write_tables(self, frames: Any, episodes: Any, position: WritePosition) -> None:
        """Write a batch's Arrow tables of frames and of episodes."""

    @abstractmethod
    def _write_metadata(self, end: WritePosition, instructions: Sequence[str]) -> None:
        """Write what remains of the folder meta/, but for info.json."""

    @abstractmethod
    def _sizes(self, end: WritePosition) -> dict[str, int]:
        """Return the counts and sizes that only this version has in info.json."""

    @abstractmethod
    def _frame_files(self, end: WritePosition) -> Iterator[Path]:
        """Yield the files of frames that have been written, in order."""

    @abstractmethod
    def _episode_files(self, end: WritePosition) -> Iterator[Path]:
        """Yield the file with each batch's table of episodes, in order."""

    def _timestamps(self, ticks: NDArray[np.intp]) -> NDArray[np.float32]:
        return (ticks / self.fps).astype(np.float32)

    def _write_json(self, path: str, content: object) -> None:
        write_atomic(self.folder / path, json.dumps(content, indent=1).encode())

    @property
    def _metadata_columns(self) -> dict[str, Any]:
        return _METADATA_COLUMNS | ({TASK_NAME: pa.string()} if self.has_many_tasks else {})

    @property
    def _video_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == "video"]

    @property
    def _all_features(self) -> dict[str, Feature]:
        return {**self.features, **INDEX_FEATURES}

    def _describe(self, feature: Feature) -> dict[str, object]:
        """Return the feature's entry in info.json."""
        entry: dict[str, object] = {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names}
        if feature.units:
            entry["units"] = feature.units
        if feature.dtype == "video":
            entry["info"] = video.video_info(feature.shape, self.fps, self.lossy)
        elif feature.info:
            entry["info"] = feature.info
        return entry

    def _dataset_statistics(self, end: WritePosition) -> dict[str, dict[str, Any]]:
        """Return each feature's statistics over the whole dataset.

        Quantiles come from an even sample of the frames, so that memory stays flat. Everything else is exact.
        """
        features = {key: feature for key, feature in self._all_features.items() if _has_statistics(feature)}
        totals = self._pool_episode_statistics(list(features), end)
        widths = {key: feature.shape[0] for key, feature in features.items() if feature.is_vector}
        for key, sample in self._sample_frames(widths, end).items():
            totals[key].update(statistics.quantiles(sample))

        content = {}
        for key, total in totals.items():
            feature = features[key]
            content[key] = {name: _as_stored(feature, name, values)[0].tolist() for name, values in total.items()}
        return content

    def _pool_episode_statistics(self, keys: Sequence[str], end: WritePosition) -> dict[str, Statistics]:
        """Pool each feature's statistics over all the episodes, reading one file at a time."""
        columns = [f"stats/{key}/{name}" for key in keys for name in statistics.NAMES]
        totals: dict[str, Statistics] = {}
        for table in _read_columns(self._episode_files(end), columns):
            for key in keys:
                in_file = {name: column_values(table[f"stats/{key}/{name}"]) for name in statistics.NAMES}
                parts = [totals[key], in_file] if key in totals else [in_file]
                totals[key] = statistics.pooled(statistics.concatenate(parts))
        return totals

    def _sample_frames(self, widths: Mapping[str, int], end: WritePosition) -> dict[str, NDArray[np.float32]]:
        """Return an even sample, as (frames, width), of each vector feature in `widths`."""
        size = min(end.frames, _MAX_SAMPLE_FRAMES, _MAX_SAMPLE_VALUES // sum(widths.values()) + 1)
        # Take one frame from each of `size` equal stretches. A fixed stride could keep meeting the same tick.
        offsets = np.random.default_rng(0).random(size)
        frame_indices = ((np.arange(size) + offsets) * end.frames / size).astype(np.intp)

        samples = {key: np.zeros((size, width), np.float32) for key, width in widths.items()}
        first_frame = 0
        for table in _read_columns(self._frame_files(end), list(widths)):
            start, stop = np.searchsorted(frame_indices, [first_frame, first_frame + len(table)])
            rows = frame_indices[start:stop] - first_frame
            for key, sample in samples.items():
                sample[start:stop] = column_values(table[key])[rows]
            first_frame += len(table)
        return samples


def encode_png(image: NDArray[Any]) -> bytes:
    """Encode a colour image, or a 16-bit depth image, as PNG."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "png", compress_level=3)
    return buffer.getvalue()


def _read_columns(paths: Iterable[Path], columns: Sequence[str]) -> Iterator[Any]:
    """Yield the columns of each file, as an Arrow table."""
    for path in paths:
        with pq.ParquetFile(path) as file:
            yield file.read(columns, use_threads=False)


def _depth_column(episodes: Sequence[NDArray[Any]]) -> Any:
    """Return a column with a PNG for each frame. Each episode is (frames, height, width, 1)."""
    rows = [{"bytes": encode_png(image[..., 0]), "path": None} for images in episodes for image in images]
    return pa.array(rows, pa.struct({"bytes": pa.binary(), "path": pa.string()}))


def _has_statistics(feature: Feature) -> bool:
    return feature.is_vector or feature.dtype in ("video", "image")


def _statistics_columns(
    key: str, feature: Feature, arrays: Sequence[NDArray[Any]], lengths: NDArray[np.intp]
) -> dict[str, Any]:
    """Return a feature's statistics as columns of the table of episodes.

    For a vector, `arrays` is a single array of all the frames. For images, it has an array for each episode.
    """
    if feature.is_vector:
        per_episode = statistics.episode_statistics(arrays[0], lengths)
    else:
        scale = 1 / 255 if feature.dtype == "video" else 1.0
        per_episode = statistics.concatenate([statistics.image_statistics(images, scale) for images in arrays])
    return {
        f"stats/{key}/{name}": nested_lists(_as_stored(feature, name, values)) for name, values in per_episode.items()
    }


def _as_stored(feature: Feature, statistic: str, values: NDArray[Any]) -> NDArray[Any]:
    """Give a statistic LeRobot's form: a count is an integer, and an image's figures are (channels, 1, 1)."""
    if statistic == "count":
        return values.astype(np.int64)
    return values if feature.is_vector else values[..., None, None]
