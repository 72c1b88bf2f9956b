"""Episodes as a table for a team's own analysis: one row for each, and one plain column for each number."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.faults.base import FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.rollout.table import metric_column
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import write_atomic

_FIRST = ("task", "scenario", "checkpoint", "seed", "success", "violation")
_MONITORED = (
    *("duration_s", "peak_force_n", "drops", "contacts", "falls", "task_violations", "keep_out_entries"),
    *("safety_stops", "person_distance_m", "near_misses", "speed_near_person_m_s", "person_force_n"),
)
_LAST = ("key", "error", "crash")


def flat_table(episodes: pl.DataFrame, tasks: Mapping[str, TaskSpec]) -> pl.DataFrame:
    """`episodes` have their violations. A value that was not measured, or a fault that an episode lacks, is null."""
    tables = []
    for name, task in tasks.items():
        of_task = episodes.filter(task=name)
        metrics = [metric_column(metric, task.time_limit_s) for metric in task.all_metrics]
        metrics += [_stage_column(task.stages)] if task.stages else []
        measured = of_task.select(*_FIRST, *metrics, *(name for name in _MONITORED if name not in task.metrics))
        drawn = [_drawn_values(faults, task) for faults in of_task["faults"]]
        values = [pl.DataFrame(drawn, infer_schema_length=None)] if any(drawn) else []
        tables.append(pl.concat([measured, *values, of_task.select(_LAST)], how="horizontal"))
    table = pl.concat(tables, how="diagonal_relaxed")
    return table.select(pl.exclude(_LAST), *_LAST)


def _stage_column(stages: Sequence[str]) -> pl.Expr:
    """Name the furthest stage that each episode reached."""
    index = (pl.col("progress") * len(stages) + 1e-9).floor().clip(0, len(stages) - 1).cast(pl.Int64)
    return index.replace_strict(dict(enumerate(stages)), return_dtype=pl.String).alias("stage")


def _drawn_values(faults_json: str | None, task: TaskSpec) -> dict[str, float]:
    """Name each value as `sweep` takes it: parameters.NAME, or FAULT@TARGET.QUANTITY."""
    values = {f"parameters.{name}": parameter.default for name, parameter in task.parameters.items()}
    for fault in json.loads(faults_json or "[]"):
        if fault["name"] == PARAMETER:
            values[f"parameters.{fault['target']}"] = fault["values"][VALUE]
        else:
            label = FaultDraw.from_stored(fault).label
            values |= {f"{fault['name']}@{label}.{key}": value for key, value in fault["values"].items()}
    return values


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"--out: {path} is no file that ends in .csv or .parquet.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    data = io.BytesIO()
    if path.suffix.lower() == ".csv":
        table.write_csv(data)
    else:
        table.write_parquet(data)
    write_atomic(path, data.getvalue())
