"""Read a recorded LeRobot dataset, of any version from v2.0 to v3.0."""

import io
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from simgate.datasets import video
from simgate.datasets.fingerprints import fingerprints_of_row
from simgate.datasets.parquet import column_values
from simgate.datasets.recording_names import dataset_names, sign_of_evaluation
from simgate.errors import InputError, describe_error
from simgate.fleet import limits
from simgate.fleet.logs.lerobot import INFO_PATH, feature_item_names, read_info
from simgate.fleet.tables.formats import SUFFIXES
from simgate.gate.checks.leaks import BESIDE, recording_fingerprint
from simgate.system.hashing import files_in, hash_file, hash_files
from simgate.system.text import decode

_PLACEHOLDER = r"\{(\w+)(?::0?\d?d)?\}"
"""A field of a path pattern, such as `{file_index:03d}`. Only these simple fields are filled in."""
_DEFAULT_CHUNK_SIZE = 1000
_DATASET_FOLDERS = ("data", "videos", "images", "meta")
_LEROBOT_FILES = ("info.json", "stats.json", "episodes.jsonl", "episodes_stats.jsonl", "tasks.jsonl", "tasks.parquet")


@dataclass(frozen=True)
class RealEpisode:
    """One episode of a recorded dataset, as its table of episodes lists it."""

    index: int
    length: int
    task: str
    """The instruction in words, which may be empty."""
    fingerprints: frozenset[str]
    row: Mapping[str, Any]

    @property
    def is_synthetic(self) -> bool:
        return self.row.get("origin") == "synthetic"


class RecordedDataset:
    """A LeRobot dataset in a local folder. A damaged file raises an InputError that names it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names = dataset_names(folder)
        self.name = self._names[0]
        info_path = folder / INFO_PATH
        if not info_path.is_file():
            raise InputError(f"{folder} is not a LeRobot dataset on this machine: it has no {INFO_PATH}.")
        with _reading(info_path):
            limits.check(info_path.stat().st_size, limits.COMPANION_BYTES, "bytes", "Is that the right file?")
            self._info = read_info(info_path.read_bytes())
            self.fps = float(self._info["fps"])
            features = self._info["features"]
            self.shapes = {key: tuple(map(int, feature["shape"])) for key, feature in features.items()}
            self.dtypes = {key: str(feature["dtype"]) for key, feature in features.items()}
            if not 0 < self.fps < math.inf:
                raise InputError(f"its fps is {self.fps:g}.")

    @cached_property
    def sign_of_evaluation(self) -> str | None:
        """What shows that it records a policy's evaluation, as a clause, or None if nothing does."""
        return sign_of_evaluation(self.folder)

    @cached_property
    def sha256(self) -> str:
        """A hash of its files, less any in a `.cache` folder."""
        files = (path for path in files_in(self.folder) if ".cache" not in path.relative_to(self.folder).parts)
        return hash_files(self.folder, files)

    @cached_property
    def episodes(self) -> list[RealEpisode]:
        """Its episodes, in the order of their indices."""
        shared_fingerprints = self._shared_fingerprints()
        v3_tables = sorted(self.folder.glob("meta/episodes/*/*.parquet"))
        episodes = {}
        for path in v3_tables or [self.folder / "meta" / "episodes.jsonl"]:
            with _reading(path):
                for row in _read_rows(path):
                    index = int(row["episode_index"])
                    length = int(row["length"])
                    if index in episodes or length < 1:
                        raise InputError(f"the episode {index} is listed twice, or has no frame.")
                    fingerprints = {recording_fingerprint(f"/{name}/{index}") for name in self._names}
                    fingerprints.update(shared_fingerprints)
                    fingerprints.update(fingerprints_of_row(row))
                    episodes[index] = RealEpisode(
                        index=index, length=length, task=_first_task(row), fingerprints=frozenset(fingerprints), row=row
                    )
        if not episodes:
            raise InputError(f"{self.folder} has no episode.")
        return [episodes[index] for index in sorted(episodes)]

    def feature_property(self, key: str, name: str) -> Any:
        """Return what info.json states about a feature under `name`, or None."""
        return self._info["features"][key].get(name)

    def value_names(self, key: str) -> list[str]:
        """Return the names of a feature's values, or an empty list unless each has one."""
        return feature_item_names(self.feature_property(key, "names"), list(self.shapes[key]))

    def check_files_exist(self, episode: RealEpisode, keys: Sequence[str]) -> None:
        """Raise an InputError if a file is missing that `read` would need for these features."""
        self._find_file(episode)
        for key in keys:
            if self.dtypes[key] == "video":
                self._find_file(episode, video_key=key)

    def read(self, episode: RealEpisode, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Read an episode's features, each as (frames, ...). An image has its channels last."""
        table_keys = [key for key in keys if self.dtypes[key] != "video"]
        frames = self._read_table(episode, table_keys)
        for key in keys:
            if key not in frames:
                from_s = episode.row.get(f"videos/{key}/from_timestamp") or 0.0
                frames[key] = video.decode(self._find_file(episode, video_key=key), from_s, episode.length, self.fps)
        return frames

    def _shared_fingerprints(self) -> set[str]:
        """Return the fingerprints that every episode has: the dataset's names and the hash of each sheet in it."""
        sheets = []
        for folder in (self.folder, self.folder / "meta"):
            for path in folder.iterdir():
                if path.suffix.lower() in SUFFIXES and path.name not in _LEROBOT_FILES and path.is_file():
                    sheets.append(path)
        # An episode number is added and then removed, so that no part of the name is mistaken for one.
        name_fingerprints = {recording_fingerprint(f"/{name}/0").removesuffix("/0") for name in self._names}
        sheet_fingerprints = {BESIDE + hash_file(path) for path in sheets}
        return name_fingerprints | sheet_fingerprints

    def _find_file(self, episode: RealEpisode, video_key: str = "") -> Path:
        """Return the path of the episode's data file or, with `video_key`, of that video."""
        pattern_key = "video_path" if video_key else "data_path"
        column_prefix = f"videos/{video_key}" if video_key else "data"
        with _reading(self.folder / INFO_PATH):
            chunk_size = int(self._info.get("chunks_size") or _DEFAULT_CHUNK_SIZE)
            fields = {
                "video_key": video_key,
                "episode_index": episode.index,
                "episode_chunk": episode.index // chunk_size,
                "chunk_index": episode.row.get(f"{column_prefix}/chunk_index"),
                "file_index": episode.row.get(f"{column_prefix}/file_index"),
            }
            relative = Path(re.sub(_PLACEHOLDER, lambda field: field[0].format(**fields), self._info[pattern_key]))
            if relative.is_absolute() or ".." in relative.parts:
                raise InputError(f"its {pattern_key} leads out of the dataset.")
        path = self.folder / relative
        if not path.is_file():
            raise InputError(
                f"{path} is missing, and the episode {episode.index} is in it. Was the dataset fetched whole?"
            )
        return path

    def _read_table(self, episode: RealEpisode, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Read the features that are stored in the episode's data file."""
        path = self._find_file(episode)
        frames = {}
        with _reading(path):
            table = pq.read_table(
                path,
                columns=["frame_index", *keys],
                filters=[("episode_index", "==", episode.index)],
                partitioning=None,
            ).sort_by("frame_index")
            if len(table) != episode.length:
                raise InputError(
                    f"it has {len(table):,} frames of the episode {episode.index}, whose length is {episode.length:,}."
                )
            for key in keys:
                if self.dtypes[key] == "image":
                    frames[key] = np.stack([_decode_image(cell["bytes"]) for cell in table[key].to_pylist()])
                    continue
                values = column_values(table[key]).astype(np.float32)
                if not np.isfinite(values).all():
                    raise InputError(f"{key} is blank or not finite in the episode {episode.index}.")
                frames[key] = values.reshape(episode.length, *self.shapes[key])
        return frames


def enclosing_dataset(path: Path) -> Path | None:
    """Return the folder of the LeRobot dataset whose frames, videos or metadata include this file or folder."""
    for absolute in (Path(os.path.normpath(path.absolute())), path.resolve()):
        for part in (absolute, *absolute.parents):
            if part.name in _DATASET_FOLDERS and (part.parent / INFO_PATH).is_file():
                return part.parent
    return None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the errors that a damaged file causes into an InputError that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} lacks {error}.") from error
    except (OSError, ValueError, TypeError, OverflowError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {describe_error(error)}") from error


def _read_rows(path: Path) -> list[dict[str, Any]]:
    """Read a table of episodes: Parquet in v3, less its statistics, or JSON Lines in v2."""
    if path.suffix == ".parquet":
        return pl.scan_parquet(path, glob=False).drop(pl.selectors.starts_with("stats/")).collect().to_dicts()
    lines = decode(path.read_bytes()).replace("\r", "\n").split("\n")
    return [json.loads(line) for line in lines if line.strip()]


def _first_task(row: Mapping[str, Any]) -> str:
    tasks = row.get("tasks") or [""]
    return tasks if isinstance(tasks, str) else str(tasks[0])


def _decode_image(data: bytes) -> NDArray[Any]:
    """Decode a depth image as (height, width, 1), and any other as RGB."""
    image = Image.open(io.BytesIO(data))
    is_depth = image.mode.startswith(("I", "F"))
    if is_depth:
        return np.asarray(image)[..., None]
    return np.asarray(image.convert("RGB"))
