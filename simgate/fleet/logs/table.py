"""Turn the rows of a table of telemetry into recordings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from simgate.arrays import Bools, Ints
from simgate.fleet import limits
from simgate.fleet.fields import MEASURES
from simgate.fleet.layout import TableLayout
from simgate.fleet.logs.recording import Channel, EpisodeStart, Log, Recording
from simgate.fleet.parsing import FLAG_PREFIX, SIGNAL_PREFIX
from simgate.fleet.tables.base import ROW

_EPISODE_GAP_US = 60 * 10**6
"""Episodes whose clocks each start again are placed this far apart."""
_RESTART_US = 10**6
"""A clock that goes back by more than this has started again."""
_UNSORTED_SHARE = 0.02
"""If this share of the rows go back in time, they are unsorted, and the clock has not started again."""


class TableReader:
    """Adds the rows of a table to a log, batch after batch, with one recording for each robot."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._timelines: dict[str | None, _Timeline] = {}

    def add_rows(self, rows: pl.DataFrame, layout: TableLayout, headers: list[str]) -> None:
        """Add a batch of parsed rows, each of which has a time."""
        channels = _channels_by_column(rows, layout, headers)
        counts_from_start = "time" in layout.scales
        for robot, robot_rows in _split_by_robot(rows):
            recording = self._log.recording_of(robot)
            limits.check(len(self._log.recordings), limits.ROBOTS, "robots", "Is the right column taken for `robot`?")
            timeline = self._timelines.setdefault(robot, _Timeline(recording))
            time_us = timeline.place(robot_rows, counts_from_start)
            values = robot_rows.select(pl.col(list(channels)).cast(pl.Float64)).to_numpy().T
            if not recording.fingerprint:
                _take_fingerprint(recording, robot_rows, channels, layout)
            recording.add(list(channels.values()), time_us, robot_rows[ROW].to_numpy(), values)
            _add_texts(recording, robot_rows.with_columns(time=pl.Series(time_us)), layout)


@dataclass
class _Timeline:
    """Places one robot's rows on a single line of time, and remembers where the last batch ended."""

    recording: Recording
    episode: str | None = None
    last_logged_us: int | None = None
    end_us: int = 0
    """The latest time that has been placed."""
    shift_us: int = 0
    """What is added to the logged times of the current episode."""
    episode_shifts_us: dict[str | None, int] = field(default_factory=dict)

    def place(self, rows: pl.DataFrame, counts_from_start: bool) -> Ints:
        """Return the rows' times. If the clock counts from the start, each episode or restart follows the last."""
        time_us = rows["time"].dt.epoch("us").to_numpy(writable=True)
        episodes = rows["episode"].forward_fill()
        if self.episode is not None:
            episodes = episodes.fill_null(self.episode)
        changes_episode = episodes.ne_missing(episodes.shift(fill_value=self.episode)).to_numpy(writable=True)
        restarts = self._clock_restarts(time_us, counts_from_start) & ~changes_episode
        begins = changes_episode | restarts
        self.episode = episodes[-1]
        self.last_logged_us = int(time_us[-1])

        for start, end in pairwise([0, *np.flatnonzero(begins).tolist(), len(time_us)]):
            if start == end:
                continue
            if begins[start]:
                episode = episodes[start]
                if restarts[start] or episode not in self.episode_shifts_us:
                    self._add_episode(episode, int(time_us[start]), counts_from_start)
                self.shift_us = self.episode_shifts_us[episode]
            time_us[start:end] += self.shift_us
            self.end_us = max(self.end_us, int(time_us[start:end].max()))
        return time_us

    def _clock_restarts(self, time_us: Ints, counts_from_start: bool) -> Bools:
        previous_us = time_us[0] if self.last_logged_us is None else self.last_logged_us
        goes_back = np.diff(time_us, prepend=previous_us) < -_RESTART_US
        if counts_from_start and goes_back.mean() < _UNSORTED_SHARE:
            return goes_back
        return np.zeros_like(goes_back)

    def _add_episode(self, episode: str | None, logged_us: int, counts_from_start: bool) -> None:
        shift_us = 0
        if counts_from_start and self.end_us:
            shift_us = self.end_us + _EPISODE_GAP_US - logged_us
        self.episode_shifts_us[episode] = shift_us
        starts = self.recording.episode_starts
        name = f"episode {episode}" if episode else f"recording {len(starts) + 2}"  # The first has no entry.
        starts.append(EpisodeStart(self.recording.to_seconds(logged_us + shift_us), name, clock_s=logged_us / 1e6))


def _channels_by_column(rows: pl.DataFrame, layout: TableLayout, headers: list[str]) -> dict[str, Channel]:
    """Return the channel of each parsed column that is a signal, a flag, or a measure that has any value."""
    channels = {f"{SIGNAL_PREFIX}{index}": channel for index, channel in layout.signals.items()}
    for number, (index, flag) in enumerate(layout.flags):
        channels[f"{FLAG_PREFIX}{number}"] = Channel("flag", flag.type, headers[index])
    for name in MEASURES:
        if rows[name].count():
            channels[name] = Channel("measure", name, name)
    return channels


def _take_fingerprint(
    recording: Recording, rows: pl.DataFrame, channels: dict[str, Channel], layout: TableLayout
) -> None:
    left_out = [f"{FLAG_PREFIX}{number}" for number, (_, flag) in enumerate(layout.flags) if not flag.in_fingerprint]
    columns = [column for column in channels if column not in left_out]
    if columns:
        first_row = rows.head(1).select(pl.col(columns).cast(pl.Float64)).to_numpy()[0]
        recording.take_fingerprint([channels[column] for column in columns], first_row)


def _split_by_robot(rows: pl.DataFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    if rows["robot"].n_unique() > 1:
        for (robot,), robot_rows in rows.group_by("robot", maintain_order=True):
            yield robot, robot_rows
    else:
        yield rows["robot"][0], rows


def _add_texts(recording: Recording, rows: pl.DataFrame, layout: TableLayout) -> None:
    """Record each change of a label, and each log message above `info`."""
    for name in ("task", "checkpoint", "origin"):
        if name in layout.columns:
            labels = rows.select("time", name).drop_nulls().sort("time")
            changes = labels.filter(pl.col(name).ne_missing(pl.col(name).shift()))
            for time_us, value in changes.iter_rows():
                recording.add_label(name, time_us, value)
    if "level" in layout.columns:
        messages = rows.filter(pl.col("level").is_in(["warning", "error", "fatal"]))
        for time_us, row, node, level, text in messages.select("time", ROW, "node", "level", "message").iter_rows():
            recording.add_log_message(time_us, row, node or "the log", level, text or "")
