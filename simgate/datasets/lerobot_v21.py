"""Lay a dataset out as LeRobot v2.1, which openpi and GR00T train on. Each episode has files of its own."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from simgate.datasets import statistics, video
from simgate.datasets.features import Feature
from simgate.datasets.folder import V2_EPISODES
from simgate.datasets.groot import MODALITY_PATH, describe_modalities, groot_statistics
from simgate.datasets.lerobot import FILES_PER_CHUNK, STATS_PATH, LeRobotWriter, WritePosition
from simgate.datasets.parquet import write_parquet
from simgate.errors import InputError
from simgate.workspace.storage import write_atomic

_EPISODE_STATS_PATH = "meta/episodes_stats.jsonl"
_TASKS_PATH = "meta/tasks.jsonl"


class LeRobotV21Writer(LeRobotWriter):
    """Writes the format of lerobot up to 0.3, with the two files that GR00T adds to it.

    Each batch leaves its table of episodes in the scratch folder, and `finish` joins those as JSON Lines.
    """

    version = "v2.1"
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_path = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

    def _timestamps(self, ticks: NDArray[np.intp]) -> NDArray[np.float32]:
        """Round each time up. GR00T N1.5 takes the frame that shows at that time, and would get the one before."""
        nearest = super()._timestamps(ticks)
        return np.where(nearest < ticks / self.fps, np.nextafter(nearest, np.float32(np.inf)), nearest)

    def _write_videos(self, key: str, videos: Sequence[video.RgbFrames], position: WritePosition) -> dict[str, Any]:
        for index, images in enumerate(videos, position.episodes):
            path = self._episode_path(self.video_path, index, key)
            write_atomic(path, video.encode([images], self.features[key].shape, self.fps, self.lossy))
        return {}

    def _write_tables(self, frames: Any, episodes: Any, position: WritePosition) -> None:
        # The loader takes the columns' types from the files, and decodes only what they mark as an image.
        image_types = {key: {"_type": "Image"} for key, feature in self.features.items() if feature.dtype == "image"}
        frames = frames.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": image_types}})})
        start = 0
        for index, length in enumerate(episodes["length"].to_pylist(), position.episodes):
            write_parquet(frames.slice(start, length), self._episode_path(self.data_path, index))
            start += length
        write_parquet(episodes, self._episode_file(position.files))

    def _write_metadata(self, end: WritePosition, instructions: Sequence[str]) -> None:
        tasks = ({"task_index": index, "task": instruction} for index, instruction in enumerate(instructions))
        self._write_lines(_TASKS_PATH, tasks)
        self._write_lines(
            V2_EPISODES, self._episode_rows(end, ["episode_index", "tasks", "length", *self._metadata_columns])
        )
        self._write_lines(_EPISODE_STATS_PATH, self._episode_statistics(end))
        self._write_json(STATS_PATH, groot_statistics(self._dataset_statistics(end), self._all_features))
        self._write_json(MODALITY_PATH, describe_modalities(self.features))

    def _sizes(self, end: WritePosition) -> dict[str, int]:
        return {
            "total_videos": end.episodes * len(self._video_keys),
            "total_chunks": math.ceil(end.episodes / FILES_PER_CHUNK),
        }

    def _frame_files(self, end: WritePosition) -> Iterator[Path]:
        return (self._episode_path(self.data_path, index) for index in range(end.episodes))

    def _episode_files(self, end: WritePosition) -> Iterator[Path]:
        return map(self._episode_file, range(end.files))

    def _episode_file(self, batch: int) -> Path:
        return self.scratch / f"episodes-{batch}.parquet"

    def _episode_path(self, pattern: str, index: int, video_key: str = "") -> Path:
        chunk = index // FILES_PER_CHUNK
        return self.folder / pattern.format(episode_chunk=chunk, episode_index=index, video_key=video_key)

    def _episode_rows(self, end: WritePosition, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        for path in self._episode_files(end):
            with pq.ParquetFile(path) as file:
                yield from file.read(columns).to_pylist()

    def _episode_statistics(self, end: WritePosition) -> Iterator[dict[str, object]]:
        """Yield the rows of episodes_stats.jsonl.

        LeRobot refuses the statistics of any key with `image` in it unless they have three channels.
        """
        vector_keys = [key for key, feature in self._all_features.items() if feature.is_vector and "image" not in key]
        keys = [*vector_keys, *self._video_keys]
        columns = [f"stats/{key}/{name}" for key in keys for name in statistics.NAMES]
        for row in self._episode_rows(end, ["episode_index", *columns]):
            by_key = {key: {name: row[f"stats/{key}/{name}"] for name in statistics.NAMES} for key in keys}
            yield {"episode_index": row["episode_index"], "stats": by_key}

    def _write_lines(self, path: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Write JSON Lines in ASCII, since GR00T reads them in the machine's own encoding."""
        target = self.folder / path
        target.parent.mkdir(exist_ok=True)
        with target.open("wb") as file:
            file.writelines(f"{json.dumps(row)}\n".encode() for row in rows)
            file.flush()
            os.fsync(file.fileno())


def check_fits_v21(features: Mapping[str, Feature]) -> None:
    """Refuse a feature that GR00T's loader would fail on: real numbers with more than one axis."""
    for key, feature in features.items():
        if feature.dtype == "float32" and not feature.is_vector:
            raise InputError(
                f"--lerobot v2.1: {key} is neither a vector nor a colour image, so GR00T could not load the dataset. "
                "Leave it out with --observations."
            )
