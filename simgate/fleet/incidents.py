"""From checked rows to incidents, each counted once."""

from collections import Counter

import polars as pl

from simgate.fleet.fields import MEASURES, incident_type
from simgate.fleet.records import REPORTED
from simgate.system.hashing import hash_value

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
    "details",
    "robot",
    *MEASURES,
)
_PLACE = ["sheet", "row", "type"]
_KEPT = ("robot", "task", "checkpoint", "deployments")
"""A later version that leaves one of these blank keeps the earlier one's."""


def incident_id(*identity: object) -> str:
    return f"inc-{hash_value([str(part) for part in identity])[:12]}"


def from_reports(rows: pl.DataFrame) -> pl.DataFrame:
    """One for each row of an incident table. Versions of one report share an id."""
    seen: Counter[tuple[object, ...]] = Counter()
    incidents = []
    for row in rows.unique("cells", keep="first", maintain_order=True).iter_rows(named=True):
        kind = incident_type(row["type"] or "") or None
        row["version"] = row["updated"].timestamp() if row["version"] is None and row["updated"] else row["version"]
        if row["id"] is not None and (row["version"] is not None or not row["id"].isdecimal()):
            identity: tuple[object, ...] = (row["id"], row["robot"] if row["version"] is None else None)
        else:  # Bare numbers start again in each sheet, so they are told apart by robot and time.
            identity = (
                row["robot"],
                row["time"],
                *((row["id"],) if row["id"] else (kind, row["code"], row["description"])),
            )
            seen[identity] += 1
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
    # A row that is read again, with another mapping, is still the incident that it was.
    reread = stored.filter(source_sha256=source_sha256).select("sheet", "row", "type", before="id")
    found = latest(found).join(reread.unique(_PLACE), on=_PLACE, how="left", nulls_equal=True)
    found = found.with_columns(
        id=pl.when(pl.col("id").is_in(stored["id"].implode())).then("id").otherwise(pl.coalesce("before", "id"))
    )
    found = found.join(latest(stored).select("id", "version", *_KEPT), on="id", how="left", suffix="_old")
    found = found.filter(pl.col("version").fill_null(0) >= pl.col("version_old").fill_null(0))
    found = found.with_columns(pl.coalesce(name, f"{name}_old") for name in _KEPT)
    return REPORTED.conform(found.join(stored, on=_CONTENT, how="anti", nulls_equal=True)).sort("row", "id")
