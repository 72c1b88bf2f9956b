"""From checked rows to incidents, each counted once."""

from collections import Counter

import polars as pl

from simgate.fleet.fields import MEASURES
from simgate.fleet.layout import incident_type
from simgate.fleet.parsing import FLAG
from simgate.fleet.records import INCIDENTS
from simgate.hashing import hash_value

UNCLASSIFIED = "unclassified"
_CONTENT = (
    "id",
    "version",
    "time",
    "task",
    "checkpoint",
    "origin",
    "type",
    "severity",
    "must_fix",
    "description",
    *MEASURES,
)


def incident_id(*identity: object) -> str:
    return f"inc-{hash_value([str(part) for part in identity])[:12]}"


def from_reports(rows: pl.DataFrame) -> pl.DataFrame:
    """One for each row of an incident table. Versions of one report share an id."""
    seen: Counter[tuple[object, ...]] = Counter()
    incidents = []
    for row in rows.unique("cells", keep="first", maintain_order=True).iter_rows(named=True):
        kind = incident_type(row["type"] or "") or UNCLASSIFIED
        if row["id"] is None:
            identity: tuple[object, ...] = (row["robot"], row["time"], kind, row["description"])
        elif row["version"] is None:  # Numbers that start again in each sheet are told apart by robot and time.
            identity = (row["id"], row["robot"], row["time"])
        else:
            identity = (row["id"],)
        seen[identity] += row["version"] is None
        must_fix = row["severity"] == "severe" if row["must_fix"] is None else row["must_fix"] == "true"
        incidents.append(
            row | {"id": incident_id(*identity, seen[identity]), "ref": row["id"], "type": kind, "must_fix": must_fix}
        )
    return INCIDENTS.of(incidents)


def from_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """One for each rising edge of a flag, robot by robot in time order. A blank cell leaves a flag as it was.

    A measure is the larger of that sample and the one before, since the robot may have stopped by the time it reports.
    """
    rows = rows if "robot" in rows.columns else rows.with_columns(robot=pl.lit(None, pl.Categorical))
    rows = rows if rows["time"].is_sorted() else rows.sort("time", maintain_order=True)
    measures = {
        name: pl.max_horizontal(name, pl.col(name).shift().over("robot")) for name in MEASURES if name in rows.columns
    }
    found = [INCIDENTS.of()]
    for flag in (name for name in rows.columns if name.startswith(FLAG)):
        rises = pl.col(flag) & ~pl.col(flag).forward_fill().shift().fill_null(False).over("robot")
        edges, kind = rows.lazy().with_columns(**measures).filter(rises).collect(), flag.removeprefix(FLAG)
        ids = [incident_id(robot, time, kind) for robot, time in edges.select("robot", "time").iter_rows()]
        found.append(
            INCIDENTS.conform(edges.with_columns(id=pl.Series(ids, dtype=pl.String), type=pl.lit(kind), must_fix=False))
        )
    return pl.concat(found)


def latest(incidents: pl.DataFrame) -> pl.DataFrame:
    """Each incident as last reported: its highest version, and of those the last taken in."""
    ordered = incidents.sort(pl.col("version").fill_null(0), maintain_order=True)
    return ordered.unique("id", keep="last").sort("time", "id", nulls_last=True)


def news(found: pl.DataFrame, stored: pl.DataFrame, source_sha256: str) -> pl.DataFrame:
    """Those that are new, or are later versions. An old copy that arrives again does not undo a later version."""
    found = latest(found).join(stored, on=_CONTENT, how="anti", nulls_equal=True)
    newest = stored.group_by("id").agg(newest=pl.col("version").max())
    found = found.join(newest, on="id", how="left").filter(
        pl.col("version").fill_null(0) >= pl.col("newest").fill_null(0)
    )
    reread = stored.filter(source_sha256=source_sha256).select("sheet", "row", "type", before="id")
    found = found.join(
        reread.unique(["sheet", "row", "type"]), on=["sheet", "row", "type"], how="left", nulls_equal=True
    )
    return INCIDENTS.conform(found.filter(pl.col("before").is_null() | (pl.col("before") == pl.col("id")))).sort("row")
