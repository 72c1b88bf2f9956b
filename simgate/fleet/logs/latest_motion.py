"""Each robot's latest motion, kept on this machine from the ingest that read it to the stage that fits it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from simgate.fleet.logs.excerpts import SAMPLES, MotionExcerpt, joined
from simgate.fleet.logs.motion import Motion
from simgate.fleet.logs.recording import Channel
from simgate.fleet.tables.dates import UTC
from simgate.workspace.storage import Table

MOTION = Table(
    {
        "robot": pl.String,
        "task": pl.String,
        "origin": pl.String,
        "time": UTC,
        "sources": pl.List(pl.String),
        "joint": pl.String,
        "period_s": pl.Float64,
        "command": pl.List(pl.Float64),
        "measured": pl.List(pl.Float64),
        "segment": pl.List(pl.Int32),
    }
)


class LatestMotion:
    """The logs of one ingest are pooled, and replace a robot's earlier ones unless those are dated later."""

    def __init__(self, path: Path) -> None:
        self._path, self._changed = path, False
        self._new: dict[str | None, list[MotionExcerpt]] = {}

    def add(self, excerpts: Iterable[MotionExcerpt]) -> None:
        for excerpt in (excerpt for excerpt in excerpts if excerpt.moves):
            kept = self._new.setdefault(excerpt.robot, [])
            kept.append(excerpt)
            if all(one.time for one in kept):
                kept.sort(key=lambda one: one.time or 0)
            while sum(max(map(len, one.joints.values())) for one in kept[1:]) >= SAMPLES:
                del kept[0]
            self._changed = True

    def table(self) -> pl.DataFrame:
        return MOTION.read(self._path) if self._path.is_file() else MOTION.of()

    def save(self) -> None:
        if not self._changed:
            return
        table = self.table()
        for new in map(joined, self._new.values()):
            same = pl.col("robot").eq_missing(pl.lit(new.robot, pl.String))
            if not (new.time and len(table.filter(same, pl.col("time") > new.time))):
                table = pl.concat([table.filter(~same), _rows(new)])
        MOTION.write(table.sort("robot", maintain_order=True), self._path)
        self._changed = False


def _rows(excerpt: MotionExcerpt) -> pl.DataFrame:
    shared = {name: getattr(excerpt, name) for name in ("robot", "task", "origin", "time")}
    return MOTION.of(
        {**shared, "sources": list(excerpt.sources), "joint": name, "period_s": motion.period_s}
        | {key: getattr(motion, key).tolist() for key in ("command", "measured", "segment")}
        for name, motion in excerpt.joints.items()
    )


def excerpts_in(table: pl.DataFrame) -> Sequence[MotionExcerpt]:
    found = []
    for rows in table.partition_by("robot", maintain_order=True):
        joints = {}
        for row in rows.iter_rows(named=True):
            time_s = np.arange(len(row["segment"])) * row["period_s"]
            command, measured, segment = (np.array(row[key]) for key in ("command", "measured", "segment"))
            joints[row["joint"]] = Motion(
                Channel("position", row["joint"]), row["period_s"], time_s, command, measured, segment
            )
        found.append(
            MotionExcerpt(joints, row["robot"], row["task"], row["origin"], row["time"], tuple(row["sources"]))
        )
    return found
