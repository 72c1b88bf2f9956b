"""Store each robot's latest motion locally, between the ingest that reads it and the stage that fits it."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from simgate.fleet.logs.excerpts import MAX_FIT_SAMPLES, MotionExcerpt, join_excerpts
from simgate.fleet.logs.motion import Motion
from simgate.fleet.logs.policy_excerpts import PolicyExcerpt, later_of
from simgate.fleet.logs.recording import Channel
from simgate.fleet.tables.dates import UTC_DATETIME
from simgate.workspace.formats import unchanged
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
        "clip": pl.Binary,
        "nominal_stamps": pl.Boolean,
    },
    format=3,
    migrations={1: unchanged, 2: unchanged},
)
"""The table of stored motion, with one row for each joint of each robot. A row with no joint has a policy's clip."""
_IS_CLIP = pl.col("clip").is_not_null()


class LatestMotion:
    """The file that contains each robot's latest motion.

    The logs of one ingest are pooled. They replace a robot's stored motion unless that is dated later. Its
    policy's clip goes with the motion that it replaces, so that an old clip never stands for a newer log.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changed = False
        self._new_excerpts: dict[str | None, list[MotionExcerpt]] = {}
        self._new_policy_excerpts: dict[str | None, PolicyExcerpt] = {}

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

    def add_policy_excerpts(self, excerpts: Iterable[PolicyExcerpt]) -> None:
        """Add excerpts of what the robots' policies saw and sent. Only each robot's latest is kept."""
        for excerpt in excerpts:
            self._new_policy_excerpts[excerpt.robot] = later_of(self._new_policy_excerpts.get(excerpt.robot), excerpt)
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
            same_robot = _is_robot(excerpt.robot)
            if not _has_later(table, same_robot & ~_IS_CLIP, excerpt.time):
                is_later_clip = _IS_CLIP & (pl.col("time") > pl.lit(excerpt.time, UTC_DATETIME)).fill_null(False)
                table = pl.concat([table.filter(~same_robot | is_later_clip), _to_rows(excerpt)])
        for policy_excerpt in self._new_policy_excerpts.values():
            same_robot = _is_robot(policy_excerpt.robot)
            is_other_log = ~pl.col("sources").list.contains(policy_excerpt.sources[0])
            if not _has_later(table, same_robot & is_other_log, policy_excerpt.time):
                row = vars(policy_excerpt) | {"sources": list(policy_excerpt.sources)}
                table = pl.concat([table.filter(~(same_robot & _IS_CLIP)), MOTION.of([row])])
        MOTION.write(table.sort("robot", maintain_order=True), self._path)
        self._changed = False


def excerpts_from_table(table: pl.DataFrame) -> Sequence[MotionExcerpt]:
    """Return one excerpt for each robot in a table of stored motion."""
    excerpts = []
    for rows in table.filter(~_IS_CLIP).partition_by("robot", maintain_order=True):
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
            has_nominal_stamps=bool(row["nominal_stamps"]),
        )
        excerpts.append(excerpt)
    return excerpts


def policy_excerpts_from_table(table: pl.DataFrame) -> list[PolicyExcerpt]:
    """Return the policy's excerpt of each robot that has one in a table of stored motion."""
    return [
        PolicyExcerpt(row["clip"], row["robot"], row["task"], row["origin"], row["time"], tuple(row["sources"]))
        for row in table.filter(_IS_CLIP).iter_rows(named=True)
    ]


def _is_robot(robot: str | None) -> pl.Expr:
    return pl.col("robot").eq_missing(pl.lit(robot, pl.String))


def _has_later(table: pl.DataFrame, rows: pl.Expr, time: datetime | None) -> bool:
    return bool(time and len(table.filter(rows, pl.col("time") > time)))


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
            "nominal_stamps": excerpt.has_nominal_stamps,
        }
        for name, motion in excerpt.joints.items()
    )
