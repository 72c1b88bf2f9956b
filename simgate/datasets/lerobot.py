"""Write LeRobot v3.0, a file of episodes at a time."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from simgate.datasets import statistics, video
from simgate.datasets.features import Feature, Frames
from simgate.fleet.logs.lerobot import INFO
from simgate.workspace.storage import write_atomic

DATA, EPISODES = (
    f"{folder}/chunk-{{chunk_index:03d}}/file-{{file_index:03d}}.parquet" for folder in ("data", "meta/episodes")
)
VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
STATS, TASKS = "meta/stats.json", "meta/tasks.parquet"
FACTS = {
    **dict.fromkeys(("origin", "scenario", "faults", "source"), pa.string()),
    **dict.fromkeys(("seed", "twin", "source_episode"), pa.int64()),
    **dict.fromkeys(("on_edge", "counterfactual", "success", "violation"), pa.bool_()),
    "marks": pa.list_(pa.string()),
}
"""What the table of episodes has beyond LeRobot's own columns."""
_CHUNK_FILES, _SAMPLE_FRAMES, _SAMPLE_VALUES, _GROUP_BYTES = 1000, 50_000, 5_000_000, 4 << 20
_PLACES = {"timestamp": Feature("float32", (1,))} | dict.fromkeys(
    ("frame_index", "episode_index", "index", "task_index"), Feature("int64", (1,))
)


@dataclass(frozen=True)
class LeRobotEpisode:
    frames: Frames
    task: str
    facts: Mapping[str, object]
    labels: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)
    """By view, for COCO."""

    @property
    def length(self) -> int:
        return len(next(iter(self.frames.values())))


@dataclass(frozen=True)
class WritePosition:
    """How much has been written."""

    files: int = 0
    episodes: int = 0
    frames: int = 0


@dataclass(frozen=True)
class LeRobotWriter:
    folder: Path
    features: Mapping[str, Feature]
    fps: float
    tasks: Sequence[str]
    lossy: bool

    def add(self, episodes: Sequence[LeRobotEpisode], place: WritePosition) -> WritePosition:
        lengths, (chunk, file) = np.array([one.length for one in episodes]), divmod(place.files, _CHUNK_FILES)
        ends, where = np.cumsum(lengths), {"chunk_index": chunk, "file_index": file}
        numbers, ticks = (
            place.episodes + np.arange(len(lengths)),
            np.arange(ends[-1]) - np.repeat(ends - lengths, lengths),
        )
        listed: dict[str, Any] = {
            "episode_index": numbers,
            "tasks": [[one.task] for one in episodes],
            "length": lengths,
            "dataset_from_index": place.frames + ends - lengths,
            "dataset_to_index": place.frames + ends,
            **{name: pa.array([one.facts.get(name) for one in episodes], kind) for name, kind in FACTS.items()},
        }
        places = {
            "timestamp": (ticks / self.fps).astype(np.float32),
            "frame_index": ticks,
            "episode_index": np.repeat(numbers, lengths),
            "index": place.frames + np.arange(ends[-1]),
            "task_index": np.repeat([self.tasks.index(one.task) for one in episodes], lengths),
        }
        columns, owners = {}, ["data", "meta/episodes"]
        for key, feature in {**self.features, **_PLACES}.items():
            parts = [places[key][:, None]] if key in places else [one.frames[key] for one in episodes]
            if feature.dtype == "video":
                data = video.encode(parts, feature.shape, self.fps, self.lossy)
                write_atomic(self.folder / VIDEO.format(video_key=key, **where), data)
                listed[f"videos/{key}/from_timestamp"] = (ends - lengths) / self.fps
                listed[f"videos/{key}/to_timestamp"] = ends / self.fps
                owners.append(f"videos/{key}")
            elif feature.dtype == "image":
                rows = [{"bytes": png(picture[..., 0]), "path": None} for part in parts for picture in part]
                columns[key] = pa.array(rows, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
            else:
                parts = [np.concatenate(parts)]
                columns[key] = _column(parts[0])
            listed |= {f"stats/{key}/{name}": values for name, values in _statistics(feature, parts, lengths).items()}
        listed |= {f"{owner}/{name}": np.full(len(lengths), value) for owner in owners for name, value in where.items()}
        _write(pa.table(columns), self.folder / DATA.format(**where))
        _write(pa.table(listed), self.folder / EPISODES.format(**where))
        return WritePosition(place.files + 1, place.episodes + len(lengths), place.frames + int(ends[-1]))

    def finish(self, place: WritePosition, robot: str) -> None:
        """LeRobot opens nothing that lacks info.json, so that comes last."""
        import pandas as pd  # LeRobot takes a task's text from the index that pandas notes in the file.

        tasks = pd.DataFrame({"task_index": range(len(self.tasks))}, index=pd.Index(self.tasks, name="task"))
        _write(pa.Table.from_pandas(tasks), self.folder / TASKS)
        write_atomic(self.folder / STATS, json.dumps(self._overall(place), indent=1).encode())
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot,
            "total_episodes": place.episodes,
            "total_frames": place.frames,
            "total_tasks": len(self.tasks),
            "chunks_size": _CHUNK_FILES,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self.fps,
            "splits": {"train": f"0:{place.episodes}"},
            "data_path": DATA,
            "video_path": VIDEO if any(one.dtype == "video" for one in self.features.values()) else None,
            "features": {key: self._described(one) for key, one in {**self.features, **_PLACES}.items()},
        }
        write_atomic(self.folder / INFO, json.dumps(info, indent=1).encode())

    def _described(self, feature: Feature) -> dict[str, object]:
        info = video.video_info(feature.shape, self.fps, self.lossy) if feature.dtype == "video" else feature.info
        more = {"units": feature.units, "info": info}
        return {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names} | {
            k: v for k, v in more.items() if v
        }

    def _tables(self, pattern: str, place: WritePosition, columns: Sequence[str]) -> Iterator[Any]:
        for chunk, file in (divmod(number, _CHUNK_FILES) for number in range(place.files)):
            with pq.ParquetFile(self.folder / pattern.format(chunk_index=chunk, file_index=file)) as opened:
                yield opened.read(columns, use_threads=False)

    def _overall(self, place: WritePosition) -> dict[str, dict[str, Any]]:
        """Quantiles are of an even sample of the frames, so that memory stays flat. All else is exact."""
        features = {key: one for key, one in {**self.features, **_PLACES}.items() if _has_statistics(one)}
        found: dict[str, statistics.Statistics] = {}
        for table in self._tables(EPISODES, place, [f"stats/{k}/{n}" for k in features for n in statistics.NAMES]):
            for key in features:
                parts = {name: values_of(table[f"stats/{key}/{name}"]) for name in statistics.NAMES}
                before = found.get(key, {name: values[:0] for name, values in parts.items()})
                found[key] = statistics.pooled({name: np.concatenate([before[name], parts[name]]) for name in parts})
        vectors = {key: one.shape[0] for key, one in features.items() if len(one.shape) == 1}
        size = min(place.frames, _SAMPLE_FRAMES, _SAMPLE_VALUES // sum(vectors.values()) + 1)
        # One frame from each of `size` equal stretches. A fixed stride could keep meeting the same tick.
        picked = ((np.arange(size) + np.random.default_rng(0).random(size)) * place.frames / size).astype(np.intp)
        samples, start = {key: np.zeros((size, width), np.float32) for key, width in vectors.items()}, 0
        for table in self._tables(DATA, place, list(vectors)):
            within = slice(*np.searchsorted(picked, [start, start + len(table)]))
            for key, sample in samples.items():
                sample[within] = values_of(table[key])[picked[within] - start]
            start += len(table)
        for key, sample in samples.items():
            quantiles = np.quantile(statistics.finite(sample), list(statistics.QUANTILES.values()), axis=0)
            found[key] |= dict(zip(statistics.QUANTILES, quantiles[:, None], strict=True))
        return {
            key: {name: _shaped(features[key], name, values)[0].tolist() for name, values in numbers.items()}
            for key, numbers in found.items()
        }


def _has_statistics(feature: Feature) -> bool:
    return len(feature.shape) == 1 or feature.dtype in ("video", "image")


def _statistics(feature: Feature, parts: Sequence[NDArray[Any]], lengths: NDArray[np.intp]) -> dict[str, Any]:
    """As columns of the table of episodes."""
    if not _has_statistics(feature):
        return {}
    if len(feature.shape) == 1:
        found = statistics.of_episodes(parts[0], lengths)
    else:
        each = [statistics.of_pictures(part, 1 / 255 if feature.dtype == "video" else 1.0) for part in parts]
        found = {name: np.concatenate([one[name] for one in each]) for name in statistics.NAMES}
    return {name: _lists(_shaped(feature, name, values)) for name, values in found.items()}


def _shaped(feature: Feature, name: str, values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.int64) if name == "count" else values[..., None, None] if feature.shape[1:] else values


def _column(values: NDArray[Any]) -> Any:
    if values.ndim > 2:
        return _lists(values)
    flat = pa.array(values.ravel())
    return flat if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _lists(values: NDArray[Any]) -> Any:
    array = pa.array(values.ravel())
    for width in values.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, width, dtype=np.int32), array)
    return array


def values_of(column: Any) -> NDArray[Any]:
    """(rows, values), from numbers or from lists of one length, however deep."""
    array = column.combine_chunks()
    while hasattr(array, "flatten"):
        array = array.flatten()
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False).reshape(len(column), -1)
    return values


def png(picture: NDArray[Any]) -> bytes:
    data = io.BytesIO()
    Image.fromarray(picture).save(data, "png", compress_level=3)
    return data.getvalue()


def _write(table: Any, path: Path) -> None:
    data, rows = pa.BufferOutputStream(), max(len(table) * _GROUP_BYTES // max(table.nbytes, 1), 1)
    table = table.replace_schema_metadata({**(table.schema.metadata or {}), "simgate.format": "1"})
    pq.write_table(table, data, rows, compression="zstd", use_dictionary=False, write_statistics=["episode_index"])
    write_atomic(path, data.getvalue())
