"""Read a LeRobot dataset that somebody recorded, v2.0 to v3.0."""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Set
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
from simgate.datasets.fingerprints import marks_in
from simgate.datasets.lerobot import values_of
from simgate.errors import InputError, describe
from simgate.fleet import limits
from simgate.fleet.logs.lerobot import INFO, names_of, read_info
from simgate.fleet.tables.formats import SUFFIXES
from simgate.gate.checks.leaks import BESIDE, recording_mark
from simgate.system.hashing import files_in, hash_file, hash_files
from simgate.system.text import decode

_FIELD = r"\{(\w+)(?::0?\d?d)?\}"
_OWN = ("info.json", "stats.json", "episodes.jsonl", "episodes_stats.jsonl", "tasks.jsonl", "tasks.parquet")


@dataclass(frozen=True)
class RealEpisode:
    """One episode."""

    index: int
    length: int
    task: str
    marks: frozenset[str]
    row: Mapping[str, Any]


class RecordedDataset:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.resolve().name
        if not (folder / INFO).is_file():
            raise InputError(f"{folder} is no LeRobot dataset on this machine: it has no {INFO}.")
        with self._reading(INFO):
            limits.check((folder / INFO).stat().st_size, limits.COMPANION_BYTES, "bytes", "Is that the right file?")
            self._info = read_info((folder / INFO).read_bytes())
            self.fps = float(self._info["fps"])
            self.shapes = {key: tuple(map(int, one["shape"])) for key, one in self._info["features"].items()}
            self.dtypes = {key: str(one["dtype"]) for key, one in self._info["features"].items()}
            if not 0 < self.fps < math.inf:
                raise InputError(f"its fps is {self.fps:g}.")

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.folder / name}: {error}") from error
        except KeyError as error:
            raise InputError(f"{self.folder / name} lacks {error}.") from error
        except (OSError, ValueError, TypeError, OverflowError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self.folder / name} cannot be read: {describe(error)}") from error

    def stated(self, key: str, fact: str) -> Any:
        return self._info["features"][key].get(fact)

    def names(self, key: str) -> list[str]:
        """Empty where it does not name each value."""
        return names_of(self.stated(key, "names"), list(self.shapes[key]))

    @cached_property
    def sha256(self) -> str:
        return hash_files(
            self.folder, (one for one in files_in(self.folder) if ".cache" not in one.relative_to(self.folder).parts)
        )

    @cached_property
    def takes(self) -> list[RealEpisode]:
        beside = (path for folder in (self.folder, self.folder / "meta") for path in folder.iterdir())
        sheets = [
            path for path in beside if path.suffix.lower() in SUFFIXES and path.name not in _OWN and path.is_file()
        ]
        shared = {recording_mark(f"/{self.name}/0").removesuffix("/0"), *(BESIDE + hash_file(path) for path in sheets)}
        listed, found = sorted(self.folder.glob("meta/episodes/*/*.parquet")), {}
        for path in listed or [self.folder / "meta" / "episodes.jsonl"]:
            with self._reading(path.relative_to(self.folder).as_posix()):
                for row in _rows(path):
                    index, length, tasks = int(row["episode_index"]), int(row["length"]), row.get("tasks") or [""]
                    if index in found or length < 1:
                        raise InputError(f"the episode {index} is listed twice, or has no frame.")
                    marks = {*shared, recording_mark(f"/{self.name}/{index}"), *marks_in(row)}
                    found[index] = RealEpisode(
                        index, length, str(tasks if isinstance(tasks, str) else tasks[0]), frozenset(marks), row
                    )
        if not found:
            raise InputError(f"{self.folder} has no episode.")
        return [found[index] for index in sorted(found)]

    @property
    def is_evaluation(self) -> bool:
        """LeRobot names those eval_."""
        return bool(re.match(r"eval[-_]", self.name, re.IGNORECASE))

    def free_of(self, held_out: Set[str], calibration: Set[str]) -> list[RealEpisode]:
        """Those that are no held-out trial, by the marks of each split. Of an evaluation, only calibration is free."""
        free = (one for one in self.takes if held_out.isdisjoint(one.marks))
        return [one for one in free if not (self.is_evaluation and calibration.isdisjoint(one.marks))]

    def _path(self, pattern: str, take: RealEpisode, key: str = "") -> Path:
        """`pattern` is data_path or video_path."""
        owner = f"videos/{key}" if key else "data"
        with self._reading(INFO):
            values = {
                "video_key": key,
                "episode_index": take.index,
                "episode_chunk": take.index // int(self._info.get("chunks_size") or 1000),
            }
            values |= {name: take.row.get(f"{owner}/{name}") for name in ("chunk_index", "file_index")}
            name = re.sub(_FIELD, lambda found: found[0].format(**values), self._info[pattern])
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError(f"its {pattern} leads out of the dataset.")
        if not (path := self.folder / name).is_file():
            raise InputError(f"{path} is missing, which holds the episode {take.index}. Was the dataset fetched whole?")
        return path

    def check_whole(self, take: RealEpisode, keys: list[str]) -> None:
        for key in ("", *(key for key in keys if self.dtypes[key] == "video")):
            self._path("video_path" if key else "data_path", take, key)

    def read(self, take: RealEpisode, keys: list[str]) -> dict[str, NDArray[Any]]:
        """Each is (frames, ...). A picture has its channels last."""
        path, found = self._path("data_path", take), {}
        with self._reading(path.relative_to(self.folder).as_posix()):
            columns = ["frame_index", *(key for key in keys if self.dtypes[key] != "video")]
            table = pq.read_table(
                path, columns=columns, filters=[("episode_index", "==", take.index)], partitioning=None
            )
            if len(table := table.sort_by("frame_index")) != take.length:
                raise InputError(
                    f"it has {len(table):,} frames of the episode {take.index}, whose length is {take.length:,}."
                )
            for key in columns[1:]:
                if self.dtypes[key] == "image":
                    found[key] = np.stack([_picture(one["bytes"]) for one in table[key].to_pylist()])
                elif not np.isfinite(values := values_of(table[key]).astype(np.float32)).all():
                    raise InputError(f"{key} is blank or not finite in the episode {take.index}.")
                else:
                    found[key] = values.reshape(take.length, *self.shapes[key])
        for key in (key for key in keys if key not in found):
            from_s = take.row.get(f"videos/{key}/from_timestamp") or 0.0
            found[key] = video.decode(self._path("video_path", take, key), from_s, take.length, self.fps)
        return found


def _picture(data: bytes) -> NDArray[Any]:
    image = Image.open(io.BytesIO(data))
    return np.asarray(image)[..., None] if image.mode.startswith(("I", "F")) else np.asarray(image.convert("RGB"))


def _rows(path: Path) -> list[dict[str, Any]]:
    if path.suffix == ".parquet":
        return pl.scan_parquet(path, glob=False).drop(pl.selectors.starts_with("stats/")).collect().to_dicts()
    return [json.loads(line) for line in decode(path.read_bytes()).replace("\r", "\n").split("\n") if line.strip()]
