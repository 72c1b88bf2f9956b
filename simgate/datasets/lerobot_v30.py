"""Lay a dataset out as LeRobot v3.0, in which the episodes of a batch share their files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simgate.datasets import video
from simgate.datasets.lerobot import FILES_PER_CHUNK, STATS_PATH, LeRobotWriter, WritePosition
from simgate.datasets.parquet import write_parquet
from simgate.workspace.storage import write_atomic

_EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_TASKS_PATH = "meta/tasks.parquet"


class LeRobotV30Writer(LeRobotWriter):
    """Writes the format of lerobot 0.4 and later."""

    version = "v3.0"
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

    def _write_videos(self, key: str, videos: Sequence[video.RgbFrames], position: WritePosition) -> dict[str, Any]:
        path = self.folder / self.video_path.format(video_key=key, **_file_location(position.files))
        write_atomic(path, video.encode(videos, self.features[key].shape, self.fps, self.lossy))
        lengths = np.array([len(images) for images in videos])
        ends = np.cumsum(lengths)
        return {
            f"videos/{key}/from_timestamp": (ends - lengths) / self.fps,
            f"videos/{key}/to_timestamp": ends / self.fps,
        }

    def _write_tables(self, frames: Any, episodes: Any, position: WritePosition) -> None:
        location = _file_location(position.files)
        # Each episode's row says which file of each kind contains it.
        for file_kind in ("data", "meta/episodes", *(f"videos/{key}" for key in self._video_keys)):
            for name, index in location.items():
                episodes = episodes.append_column(f"{file_kind}/{name}", pa.array(np.full(len(episodes), index)))
        write_parquet(frames, self.folder / self.data_path.format(**location))
        write_parquet(episodes, self.folder / _EPISODES_PATH.format(**location))

    def _write_metadata(self, end: WritePosition, instructions: Sequence[str]) -> None:
        import pandas as pd  # LeRobot takes a task's text from the index that pandas notes in the file.

        tasks = pd.DataFrame({"task_index": range(len(instructions))}, index=pd.Index(instructions, name="task"))
        write_parquet(pa.Table.from_pandas(tasks), self.folder / _TASKS_PATH)
        self._write_json(STATS_PATH, self._dataset_statistics(end))

    def _sizes(self, end: WritePosition) -> dict[str, int]:
        return {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}

    def _frame_files(self, end: WritePosition) -> Iterator[Path]:
        return (self.folder / self.data_path.format(**_file_location(number)) for number in range(end.files))

    def _episode_files(self, end: WritePosition) -> Iterator[Path]:
        return (self.folder / _EPISODES_PATH.format(**_file_location(number)) for number in range(end.files))


def _file_location(file_number: int) -> dict[str, int]:
    chunk_index, file_index = divmod(file_number, FILES_PER_CHUNK)
    return {"chunk_index": chunk_index, "file_index": file_index}
