"""A table of what was deployed when, which gives an incident the checkpoint that its file does not name."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet.fields import FIELDS
from simgate.fleet.parsing import drop_filler
from simgate.fleet.tables.base import FLAW, ROW, whole_sheet
from simgate.fleet.tables.cells import present
from simgate.fleet.tables.dates import parse_times
from simgate.fleet.tables.formats import open_table
from simgate.system.text import slug, some

_HEADERS = {name: FIELDS["log"][name].headers.split() for name in ("robot", "task", "checkpoint")} | {
    "from": [
        "from",
        "since",
        "start",
        "deployed",
        "deployed-at",
        "valid-from",
        *FIELDS["trials"]["time"].headers.split(),
    ],
    "until": ["until", "to", "end", "valid-to", "retired", "retired-at"],
}


@dataclass(frozen=True)
class Deployment:
    robot: str | None
    """None for the whole fleet."""
    task: str | None
    checkpoint: str
    start: datetime
    end: datetime | None


def read_deployments(path: Path) -> list[Deployment]:
    """One bad row refuses the table, since the row before it would seem to go on."""
    try:
        return _read(path)
    except InputError as error:
        raise InputError(f"the table of deployments, {path}: {error}") from error
    except OSError as error:
        raise InputError(f"the table of deployments, {path}, cannot be read: {error.strerror}.") from error


def deployed(table: Sequence[Deployment], robot: str | None, time: datetime | None) -> Deployment | None:
    """The last to start, on that robot or on the whole fleet, of those that had not ended."""
    ours = (one for one in table if one.robot in (None, slug(robot or "")))
    running = [one for one in ours if time and one.start <= time]
    last = max(running, key=lambda one: (one.start, one.robot is not None), default=None)
    return last if last and time and (last.end is None or time < last.end) else None


def _recognise(cells: Sequence[str]) -> int:
    return sum(not set(names).isdisjoint(map(slug, cells)) for names in _HEADERS.values())


def _read(path: Path) -> list[Deployment]:
    with open_table(path, _recognise) as sheets:
        sheet = max(sheets, key=lambda sheet: _recognise(sheet.headers))
        slugs = [slug(header) for header in sheet.headers]
        columns = {
            key: slugs.index(found[0]) for key, names in _HEADERS.items() if (found := [n for n in names if n in slugs])
        }
        if not {"checkpoint", "from"} <= columns.keys():
            raise InputError(f"it needs the columns `checkpoint` and `from`. Found: {some(sheet.headers, 40)}.")
        batches = [drop_filler(batch, sheet.headers, list(columns.values())) for batch in whole_sheet(sheet)]
    if not batches:
        return []
    blank = pl.repeat(None, len(batches[0]), dtype=pl.String, eager=True)
    cells = {key: present(batches[0][str(columns[key])]) if key in columns else blank for key in _HEADERS}
    times = parse_times(pl.concat([cells["from"], cells["until"]]))  # Either may settle the order of dates.
    starts: dict[tuple[str | None, datetime], Deployment] = {}
    for index, (row, flaw) in enumerate(batches[0].select(ROW, FLAW).iter_rows()):
        robot, task, checkpoint = (cells[key][index] for key in ("robot", "task", "checkpoint"))
        start, end = times.value[index], times.value[len(blank) + index]
        problem = flaw or times.problem[index] or times.problem[len(blank) + index]
        if problem or not (checkpoint and start):
            raise InputError(f"row {row}: {(problem or 'it needs a checkpoint and a time').partition('. Set `')[0]}.")
        one = Deployment(slug(robot or "") or None, slug(task or "") or None, checkpoint, start, end)
        if starts.setdefault((one.robot, start), one).checkpoint != checkpoint:
            raise InputError(f"row {row} starts a second checkpoint on one robot at one time. Give the time of day.")
    return list(starts.values())
