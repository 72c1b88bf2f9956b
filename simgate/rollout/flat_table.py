"""Episodes as a table for a team's own analysis: one row for each, and one plain column for each number."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.faults.base import FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.rollout.breakdown import modes_column, stage_column
from simgate.rollout.table import metric_column
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import score_named, write_atomic

_FIRST_COLUMNS = ("task", "scenario", "checkpoint", "seed", "success", "violation")
_MONITOR_COLUMNS = (
    "duration_s",
    "peak_force_n",
    "drops",
    "contacts",
    "falls",
    "task_violations",
    "keep_out_entries",
    "safety_stops",
    "person_distance_m",
    "near_misses",
    "speed_near_person_m_s",
    "person_force_n",
)
_LAST_COLUMNS = ("key", "error", "crash")


def flat_table(episodes: pl.DataFrame, tasks: Mapping[str, TaskSpec]) -> pl.DataFrame:
    """Return the episodes with a column for each metric, monitor, task parameter and fault value.

    `episodes` must have a `violation` column. A value that was not measured, or a fault that an episode lacks, is null.
    """
    tables = [_flatten_task(episodes.filter(task=name), task) for name, task in tasks.items()]
    table = pl.concat(tables, how="diagonal_relaxed")
    return table.select(pl.exclude(_LAST_COLUMNS), *_LAST_COLUMNS)


def _flatten_task(episodes: pl.DataFrame, task: TaskSpec) -> pl.DataFrame:
    metrics = [metric_column(name, task.time_limit_s) for name in task.all_metrics]
    if task.stages:
        metrics.append(stage_column(task))
    if "failure_modes" not in task.metrics:
        metrics.append(modes_column(task).list.join(" ").replace("", None).alias("failure_modes"))
    monitors = [name for name in _MONITOR_COLUMNS if name not in task.metrics]
    instruction = ["instruction"] if task.has_instruction and "instruction" not in task.metrics else []
    parts = [episodes.select(*_FIRST_COLUMNS, *metrics, *monitors, *_scene_columns(episodes), *instruction)]

    drawn_values = [_drawn_values(faults_json, task) for faults_json in episodes["faults"]]
    if any(drawn_values):
        parts.append(pl.DataFrame(drawn_values, infer_schema_length=None))
    parts.append(episodes.select(_LAST_COLUMNS))
    return pl.concat(parts, how="horizontal")


def _scene_columns(episodes: pl.DataFrame) -> list[pl.Expr]:
    """Return a column `scene.NAME` for each thing that the seeds drew of the task's own scene."""
    names = episodes["scene"].list.eval(pl.element().struct.field("name")).explode().drop_nulls().unique().sort()
    return [score_named(name, "scene").alias(f"scene.{name}") for name in names]


def _drawn_values(faults_json: str | None, task: TaskSpec) -> dict[str, float]:
    """Return an episode's drawn values, named as `sweep` takes them: parameters.NAME, or FAULT@TARGET.QUANTITY."""
    values = {f"parameters.{name}": parameter.default for name, parameter in task.parameters.items()}
    for fault in json.loads(faults_json or "[]"):
        if fault["name"] == PARAMETER:
            values[f"parameters.{fault['target']}"] = fault["values"][VALUE]
        else:
            label = FaultDraw.from_stored(fault).label
            for quantity, value in fault["values"].items():
                values[f"{fault['name']}@{label}.{quantity}"] = value
    return values


def check_table_path(path: Path) -> None:
    """Raise unless `path` can name a CSV or a Parquet file."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"--out: {path} must be a file whose name ends in .csv or .parquet.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write the table as CSV or as Parquet, according to the path's suffix."""
    data = io.BytesIO()
    if path.suffix.lower() == ".csv":
        table.write_csv(data)
    else:
        table.write_parquet(data)
    write_atomic(path, data.getvalue())
