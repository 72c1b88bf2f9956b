"""From the rows of a table of telemetry to recordings."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from simgate.arrays import Ints
from simgate.fleet import limits
from simgate.fleet.fields import MEASURES
from simgate.fleet.layout import TableLayout
from simgate.fleet.logs.recording import Channel, Log, Recording
from simgate.fleet.parsing import FLAG, SIGNAL
from simgate.fleet.tables.base import ROW

_APART_US = 60 * 10**6
"""Episodes whose clocks each start again are laid this far apart."""


@dataclass
class _Place:
    """Where a robot's rows have got to."""

    episode: str | None = None
    last_us: int | None = None
    end_us: int = 0
    shift_us: int = 0


class TableReader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._places: dict[str | None, _Place] = {}
        self._shifts_us: dict[tuple[str | None, str | None], int] = {}

    def take(self, rows: pl.DataFrame, layout: TableLayout, headers: list[str]) -> None:
        """`rows` are parsed, and each has a time."""
        channels = {f"{SIGNAL}{index}": channel for index, channel in layout.signals.items()}
        for number, (index, flag) in enumerate(layout.flags):
            channels[f"{FLAG}{number}"] = Channel("flag", flag.type, headers[index])
        channels |= {name: Channel("measure", name, name) for name in MEASURES if rows[name].count()}
        many = rows["robot"].n_unique() > 1
        for (robot,), own in rows.group_by("robot", maintain_order=True) if many else [((rows["robot"][0],), rows)]:
            recording = self._log.of(robot)
            limits.check(len(self._log.recordings), limits.ROBOTS, "robots", "Is the right column taken for `robot`?")
            time_us = self._laid_out(recording, own, restarts="time" in layout.scales)
            values = own.select(pl.col(list(channels)).cast(pl.Float64)).to_numpy().T
            recording.add(list(channels.values()), time_us, own[ROW].to_numpy(), values)
            _take_texts(recording, own.with_columns(time=pl.Series(time_us)), layout)

    def _laid_out(self, recording: Recording, rows: pl.DataFrame, restarts: bool) -> Ints:
        """Times on one line. Where a clock counts from the start, each episode or restart follows the one before."""
        place = self._places.setdefault(recording.robot, _Place())
        time_us, episodes = rows["time"].dt.epoch("us").to_numpy(writable=True), rows["episode"].forward_fill()
        episodes = episodes if place.episode is None else episodes.fill_null(place.episode)
        begins = episodes.ne_missing(episodes.shift(fill_value=place.episode)).to_numpy(writable=True)
        back = np.diff(time_us, prepend=time_us[0] if place.last_us is None else place.last_us) < -(10**6)
        restarted = back & ~begins & (restarts and back.mean() < 0.02)  # Rows that go back more often are unsorted.
        last_us, starts = int(time_us[-1]), np.flatnonzero(begins | restarted).tolist()
        for start, end in zip([0, *starts], [*starts, len(time_us)], strict=True):
            if start == end:
                continue
            if begins[start] or restarted[start]:
                key, own_us = (recording.robot, episodes[start]), int(time_us[start])
                if restarted[start] or key not in self._shifts_us:
                    self._shifts_us[key] = place.end_us + _APART_US - own_us if restarts and place.end_us else 0
                    name = f"episode {key[1]}" if key[1] else f"recording {len(recording.starts) + 2}"
                    recording.starts.append((recording.seconds(own_us + self._shifts_us[key]), name, own_us / 1e6))
                place.shift_us = self._shifts_us[key]
            time_us[start:end] += place.shift_us
            place.end_us = max(place.end_us, int(time_us[start:end].max()))
        place.episode, place.last_us = episodes[-1], last_us
        return time_us


def _take_texts(recording: Recording, rows: pl.DataFrame, layout: TableLayout) -> None:
    for name in ("task", "checkpoint", "origin"):
        if name in layout.columns:
            given = rows.select("time", name).drop_nulls().sort("time")
            for time_us, value in given.filter(pl.col(name).ne_missing(pl.col(name).shift())).iter_rows():
                recording.add_label(name, time_us, value)
    if "level" in layout.columns:
        said = rows.filter(pl.col("level").is_in(["warning", "error", "fatal"]))
        for time_us, row, node, level, text in said.select("time", ROW, "node", "level", "message").iter_rows():
            recording.add_remark(time_us, row, node or "the log", level, text or "")
