"""Store each robot's latest motion locally, between the ingest that reads it and the stage that fits it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from simgate.fleet.logs.excerpts import MAX_FIT_SAMPLES, MotionExcerpt, join_excerpts
from simgate.fleet.logs.motion import Motion
from simgate.fleet.logs.recording import Channel
from simgate.fleet.tables.dates import UTC_DATETIME
from simgate.workspace.storage import Table

MOTION = Table(
    {
        "robot": pl.String,
        "task": pl.String,
        "origin": pl.String,
        "time": UTC_DATETIME,
        "sources": pl.List(pl.String),
        "joint": pl.String,
        "period_s": pl.Float64,
        "command": pl.List(pl.Float64),
        "measured": pl.List(pl.Float64),
        "segment": pl.List(pl.Int32),
    }
)
"""The table of stored motion, with one row for each joint of each robot."""


class LatestMotion:
    """The file that contains each robot's latest motion.

    The logs of one ingest are pooled. They replace a robot's stored motion unless that is dated later.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changed = False
        self._new_excerpts: dict[str | None, list[MotionExcerpt]] = {}

    def add(self, excerpts: Iterable[MotionExcerpt]) -> None:
        """Add the excerpts in which a robot moves. The oldest are dropped once the others are enough for a fit."""
        for excerpt in excerpts:
            if not excerpt.moves:
                continue
            pool = self._new_excerpts.setdefault(excerpt.robot, [])
            pool.append(excerpt)
            if all(pooled.time for pooled in pool):
                pool.sort(key=lambda pooled: pooled.time or 0)
            while sum(map(_sample_count, pool[1:])) >= MAX_FIT_SAMPLES:
                del pool[0]
            self._changed = True

    def table(self) -> pl.DataFrame:
        """Return the motion that has been saved."""
        return MOTION.read(self._path) if self._path.is_file() else MOTION.of()

    def save(self) -> None:
        """Write the added motion to the file."""
        if not self._changed:
            return
        table = self.table()
        for pool in self._new_excerpts.values():
            excerpt = join_excerpts(pool)
            same_robot = pl.col("robot").eq_missing(pl.lit(excerpt.robot, pl.String))
            stored_is_later = excerpt.time and len(table.filter(same_robot, pl.col("time") > excerpt.time))
            if not stored_is_later:
                table = pl.concat([table.filter(~same_robot), _to_rows(excerpt)])
        MOTION.write(table.sort("robot", maintain_order=True), self._path)
        self._changed = False


def excerpts_from_table(table: pl.DataFrame) -> Sequence[MotionExcerpt]:
    """Return one excerpt for each robot in a table of stored motion."""
    excerpts = []
    for rows in table.partition_by("robot", maintain_order=True):
        joints = {}
        for row in rows.iter_rows(named=True):
            joints[row["joint"]] = Motion(
                channel=Channel("position", row["joint"]),
                period_s=row["period_s"],
                time_s=np.arange(len(row["segment"])) * row["period_s"],
                command=np.array(row["command"]),
                measured=np.array(row["measured"]),
                segment=np.array(row["segment"]),
            )
        # All the rows of a robot have the same labels.
        excerpt = MotionExcerpt(
            joints,
            robot=row["robot"],
            task=row["task"],
            origin=row["origin"],
            time=row["time"],
            sources=tuple(row["sources"]),
        )
        excerpts.append(excerpt)
    return excerpts


def _sample_count(excerpt: MotionExcerpt) -> int:
    return max(len(motion) for motion in excerpt.joints.values())


def _to_rows(excerpt: MotionExcerpt) -> pl.DataFrame:
    return MOTION.of(
        {
            "robot": excerpt.robot,
            "task": excerpt.task,
            "origin": excerpt.origin,
            "time": excerpt.time,
            "sources": list(excerpt.sources),
            "joint": name,
            "period_s": motion.period_s,
            "command": motion.command.tolist(),
            "measured": motion.measured.tolist(),
            "segment": motion.segment.tolist(),
        }
        for name, motion in excerpt.joints.items()
    )
