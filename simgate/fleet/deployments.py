"""Read a table of what was deployed when. It gives an incident the checkpoint that its own file does not name."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet.fields import FIELDS
from simgate.fleet.parsing import drop_filler
from simgate.fleet.tables.base import FLAW, ROW, read_as_one_batch
from simgate.fleet.tables.cells import as_text_or_null
from simgate.fleet.tables.dates import parse_times
from simgate.fleet.tables.formats import open_table
from simgate.system.text import short_list, slug

_TIME_HEADERS = FIELDS["trials"]["time"].headers.split()
_HEADERS = {
    "robot": FIELDS["log"]["robot"].headers.split(),
    "task": FIELDS["log"]["task"].headers.split(),
    "checkpoint": FIELDS["log"]["checkpoint"].headers.split(),
    "from": ["from", "since", "start", "deployed", "deployed-at", "valid-from", *_TIME_HEADERS],
    "until": ["until", "to", "end", "valid-to", "retired", "retired-at"],
}
"""The headers that each column may have, as slugs, the likeliest first."""


@dataclass(frozen=True)
class Deployment:
    """A period in which a checkpoint ran on a robot."""

    robot: str | None
    """None for the whole fleet."""
    task: str | None
    checkpoint: str
    start: datetime
    end: datetime | None


def read_deployments(path: Path) -> list[Deployment]:
    """Read the table. One bad row refuses it all, since the deployment before that row would seem to go on."""
    try:
        return _read_table(path)
    except InputError as error:
        raise InputError(f"the table of deployments, {path}: {error}") from error
    except OSError as error:
        raise InputError(f"the table of deployments, {path}, cannot be read: {error.strerror}.") from error


def deployment_at(table: Sequence[Deployment], robot: str | None, time: datetime | None) -> Deployment | None:
    """Return the last deployment to start by `time`, on this robot or on the whole fleet, unless it had ended.

    Of two that start together, the robot's own comes before the fleet's.
    """
    if time is None:
        return None
    scopes = (None, slug(robot or ""))
    started = [deployment for deployment in table if deployment.robot in scopes and deployment.start <= time]
    if not started:
        return None
    latest = max(started, key=lambda deployment: (deployment.start, deployment.robot is not None))
    has_ended = latest.end is not None and latest.end <= time
    return None if has_ended else latest


def _recognise(cells: Sequence[str]) -> int:
    return len(_find_columns(cells))


def _find_columns(headers: Sequence[str]) -> dict[str, int]:
    slugs = [slug(header) for header in headers]
    indices = {}
    for name, usual_headers in _HEADERS.items():
        matches = [usual for usual in usual_headers if usual in slugs]
        if matches:
            indices[name] = slugs.index(matches[0])
    return indices


def _read_table(path: Path) -> list[Deployment]:
    with open_table(path, _recognise) as sheets:
        sheet = max(sheets, key=lambda sheet: _recognise(sheet.headers))
        indices = _find_columns(sheet.headers)
        if "checkpoint" not in indices or "from" not in indices:
            raise InputError(f"it needs the columns `checkpoint` and `from`. Found: {short_list(sheet.headers, 40)}.")
        batches = [drop_filler(batch, sheet.headers, list(indices.values())) for batch in read_as_one_batch(sheet)]
    if not batches:
        return []
    return _parse_rows(batches[0], indices)


def _parse_rows(batch: pl.DataFrame, indices: dict[str, int]) -> list[Deployment]:
    blank = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    cells = {name: as_text_or_null(batch[str(indices[name])]) if name in indices else blank for name in _HEADERS}
    # Starts and ends are parsed as one column, since either may show whether the day or the month comes first.
    times = parse_times(pl.concat([cells["from"], cells["until"]]))

    by_robot_and_start: dict[tuple[str | None, datetime], Deployment] = {}
    for index, (row, flaw) in enumerate(batch.select(ROW, FLAW).iter_rows()):
        end_index = len(batch) + index
        problem = flaw or times.problem[index] or times.problem[end_index]
        if problem:
            problem, _, _ = problem.partition(". Set `")  # This table has no mapping in which to set a key.
            raise InputError(f"row {row}: {problem}.")
        checkpoint = cells["checkpoint"][index]
        start = times.value[index]
        if not checkpoint or not start:
            raise InputError(f"row {row}: it needs a checkpoint and a time.")
        deployment = Deployment(
            robot=slug(cells["robot"][index] or "") or None,
            task=slug(cells["task"][index] or "") or None,
            checkpoint=checkpoint,
            start=start,
            end=times.value[end_index],
        )
        first = by_robot_and_start.setdefault((deployment.robot, start), deployment)
        if first.checkpoint != checkpoint:
            raise InputError(f"row {row} starts a second checkpoint on one robot at one time. Give the time of day.")
    return list(by_robot_and_start.values())
