"""From checked rows to incidents, each counted once."""

from collections import Counter

import polars as pl

from simgate.fleet.fields import MEASURES, incident_type
from simgate.fleet.records import REPORTED
from simgate.hashing import hash_value

_CONTENT = (
    "id",
    "version",
    "time",
    "task",
    "checkpoint",
    "origin",
    "type",
    "code",
    "deployments",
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
        kind = incident_type(row["type"] or "") or None
        if row["id"] is None:
            identity: tuple[object, ...] = (row["robot"], row["time"], kind, row["code"], row["description"])
        elif row["version"] is None:  # Numbers that start again in each sheet are told apart by robot and time.
            identity = (row["id"], row["robot"], row["time"])
        else:
            identity = (row["id"],)
        seen[identity] += row["version"] is None
        must_fix = None if row["must_fix"] is None else row["must_fix"] == "true"
        incidents.append(
            row | {"id": incident_id(*identity, seen[identity]), "ref": row["id"], "type": kind, "must_fix": must_fix}
        )
    return REPORTED.of(incidents)


def from_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """One for each failed trial of the calibration split. A held-out trial may tune nothing, so it makes none."""
    failed = trials.filter(~pl.col("success"), split="calibration")
    ids = pl.Series([incident_id(trial) for trial in failed["id"]], dtype=pl.String)
    return REPORTED.conform(failed.with_columns(id=ids, trial="id", ref=None, description="notes"))


def latest(incidents: pl.DataFrame) -> pl.DataFrame:
    """Each incident as last reported: its highest version, and of those the last taken in."""
    ordered = incidents.sort(pl.col("version").fill_null(0), maintain_order=True)
    return ordered.unique("id", keep="last").sort("time", "id", nulls_last=True)


def news(found: pl.DataFrame, stored: pl.DataFrame, source_sha256: str) -> pl.DataFrame:
    """Those that are new, or are later versions. An old copy that arrives again does not undo a later version."""
    if found.is_empty() or stored.is_empty():
        return latest(found).sort("row", "id") if len(found) else found
    found = latest(found).join(stored, on=_CONTENT, how="anti", nulls_equal=True)
    newest = stored.group_by("id").agg(newest=pl.col("version").max())
    found = found.join(newest, on="id", how="left").filter(
        pl.col("version").fill_null(0) >= pl.col("newest").fill_null(0)
    )
    reread = stored.filter(source_sha256=source_sha256).select("sheet", "row", "type", before="id")
    found = found.join(
        reread.unique(["sheet", "row", "type"]), on=["sheet", "row", "type"], how="left", nulls_equal=True
    )
    return REPORTED.conform(found.filter(pl.col("before").is_null() | (pl.col("before") == pl.col("id")))).sort(
        "row", "id"
    )
