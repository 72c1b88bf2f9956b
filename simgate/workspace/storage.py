"""Files that simgate writes. Each carries a format version, and appears whole or not at all."""

import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from simgate.errors import SimgateError, describe_error
from simgate.workspace.formats import Migrations, migrated


def write_atomic(path: Path, data: bytes) -> None:
    """Write a file so that a reader, or a crash, finds either the old one or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `path` at the end. If a kill leaves it behind, git ignores it."""
    shelter = _partial(path)
    shelter.mkdir(parents=True)
    try:
        (shelter / ".gitignore").write_text("*\n")
        folder = shelter / shelter.name
        folder.mkdir()
        yield folder
        folder.rename(path)
    finally:
        shutil.rmtree(shelter, ignore_errors=True)


def remove_partial_files(folder: Path) -> None:
    """Remove the hidden folders that killed writers left. First take the lock that every writer to `folder` takes."""
    for partial in folder.glob(".partial-*/"):
        shutil.rmtree(partial, ignore_errors=True)


def safe_restore_path(path: str) -> str:
    """Return the relative path at which to restore a file. It never leads out of the folder that is restored to."""
    parts = PurePosixPath(os.path.normpath(path)).parts
    safe = [part for part in parts if part.strip("/") not in ("", "..")]
    if len(safe) < len(parts):
        return "/".join(["outside", *safe])
    return "/".join(safe)


def _partial(path: Path) -> Path:
    return path.with_name(f".partial-{uuid.uuid4().hex}")


class RecordPart(BaseModel):
    """A piece of a record. A field's stored key is frozen: to rename the field, keep the key as its `alias`."""

    model_config = ConfigDict(frozen=True, defer_build=True, serialize_by_alias=True, validate_by_name=True)


class Record(RecordPart):
    """A JSON file. To change what it stores, raise its `format` and add a migration from the last one."""

    format: int = 1
    migrations: ClassVar[Migrations[dict[str, Any]]] = {}

    def write(self, path: Path) -> None:
        write_atomic(path, (self.model_dump_json(indent=1) + "\n").encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = json.loads(path.read_bytes())
            if "format" not in data:
                raise KeyError("format")
            return cls.model_validate(data, context={"stored": True, "path": path})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SimgateError(f"{path} is missing or damaged: {describe_error(error)}") from error

    @model_validator(mode="before")
    @classmethod
    def _in_todays_format(cls, data: Any, info: ValidationInfo) -> Any:
        """Migrate an older format. This is a validator, so that a record inside another is migrated too."""
        if not isinstance(data, dict) or "format" not in data:
            return data
        current = cls.model_fields["format"].default
        name = (info.context or {}).get("path", "A record")
        return migrated(data, data["format"], current, cls.migrations, name) | {"format": current}


@dataclass(frozen=True)
class Table:
    """A kind of Parquet file, with its declared schema."""

    columns: Mapping[str, Any]
    format: int = 1
    migrations: Migrations[pl.DataFrame] = field(default_factory=dict)

    def of(self, rows: Iterable[Mapping[str, object]] = ()) -> pl.DataFrame:
        """Return a table of these rows. With no rows, it is empty and still has its columns."""
        listed = list(rows)
        return pl.DataFrame(listed, schema=dict(self.columns)) if listed else self._empty.clone()

    @cached_property
    def _empty(self) -> pl.DataFrame:
        return pl.DataFrame([], schema=dict(self.columns))

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the frame with the declared columns and types, in order. A column that it lacks is null."""
        absent = (pl.lit(None).alias(name) for name in self.columns if name not in frame.columns)
        whole = frame.with_columns(absent) if frame.width else self.of()
        return whole.select(pl.col(name).cast(kind) for name, kind in self.columns.items())

    def write(self, frame: pl.DataFrame, path: Path) -> None:
        data = io.BytesIO()
        self.conform(frame).rechunk().write_parquet(data, metadata={"simgate.format": str(self.format)})
        write_atomic(path, data.getvalue())

    def read(self, *paths: Path) -> pl.DataFrame:
        """Return the rows of all the files as one table, in today's format."""
        frames = [self.of()]
        for path in paths:
            try:
                data = path.read_bytes()
                stored_format = int(pl.read_parquet_metadata(data).get("simgate.format", 0))
                frame = migrated(pl.read_parquet(data), stored_format, self.format, self.migrations, path)
                frames.append(self.conform(frame))
            except (OSError, pl.exceptions.PolarsError) as error:
                raise SimgateError(f"{path} is missing or damaged: {describe_error(error)}") from error
        return pl.concat(frames)


SCORES = pl.List(pl.Struct({"name": pl.String, "value": pl.Float64}))
"""The type of a column of named numbers: scores, each from 0 to 1, or metrics."""


def score_named(name: str, column: str = "scores") -> pl.Expr:
    """Return one number from a column of SCORES. It is null where a row has none of that name."""
    score = pl.element().struct
    matching_values = score.field("value").filter(score.field("name") == name)
    return pl.col(column).list.eval(matching_values).list.first()
