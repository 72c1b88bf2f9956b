"""Turn checked rows into incidents, and count each incident once."""

from collections import Counter
from typing import Any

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
"""Two reports that agree in all of these are duplicates."""
_PLACE = ["sheet", "row", "type"]
_INHERITED = ("robot", "task", "checkpoint", "deployments")
"""A later version that leaves one of these blank keeps the earlier version's value."""


def incident_id(*identity: object) -> str:
    """Return the stable id of the incident that these values identify."""
    digest = hash_value([str(part) for part in identity])
    return f"inc-{digest[:12]}"


def incidents_from_reports(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Return one incident for each row of an incident table. Versions of one report share an id.

    Rows that are alike in every cell are separate events, unless they have an id.
    """
    occurrences: Counter[tuple[object, ...]] = Counter()
    first_ids: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    incidents = []
    for row in rows.iter_rows(named=True):
        ref = row["id"]
        if ref is not None and row["cells"] in first_ids:
            continue
        row["type"] = incident_type(row["type"] or "") or None
        if row["version"] is None and row["updated"]:
            row["version"] = row["updated"].timestamp()
        if row["must_fix"] is not None:
            row["must_fix"] = row["must_fix"] == "true"

        identity: tuple[object, ...]
        if row["cells"] in first_ids:
            # A repeat is numbered apart, so that the rows after it keep the ids that earlier releases gave them.
            repeats[row["cells"]] += 1
            identity = (first_ids[row["cells"]], "repeat", repeats[row["cells"]])
        elif ref is not None and row["version"] is not None:
            identity = (ref, None)
        elif ref is not None and not ref.isdecimal():
            identity = (ref, row["robot"])
        else:
            # Bare numbers start again in each sheet, so robot and time tell such reports apart.
            content = (ref,) if ref else (row["type"], row["code"], row["description"])
            identity = (row["robot"], row["time"], *content)
            occurrences[identity] += 1
        row["id"] = incident_id(*identity, occurrences[identity])
        first_ids.setdefault(row["cells"], row["id"])
        row["ref"] = ref
        incidents.append(row)
    return incidents


def incidents_from_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """Return one incident for each failed calibration trial. A held-out trial may tune nothing, so it gives none."""
    failed = trials.filter(~pl.col("success"), split="calibration")
    ids = pl.Series([incident_id(trial_id) for trial_id in failed["id"]], dtype=pl.String)
    return REPORTED.conform(failed.with_columns(id=ids, trial="id", ref=None, description="notes"))


def latest_versions(incidents: pl.DataFrame) -> pl.DataFrame:
    """Return each incident's highest version. Of equal versions, the one that was ingested last wins."""
    ordered = incidents.sort(pl.col("version").fill_null(0), maintain_order=True)
    return ordered.unique("id", keep="last").sort("time", "id", nulls_last=True)


def find_new_incidents(reported: pl.DataFrame, stored: pl.DataFrame, source_sha256: str) -> pl.DataFrame:
    """Return the reported incidents that are new, or are later versions of stored ones.

    An old copy that arrives again does not undo a later version.
    """
    if reported.is_empty():
        return reported
    reported = latest_versions(reported)
    if stored.is_empty():
        return reported.sort("row", "id")

    # A row that is read again with another mapping is still the same incident, so it keeps its id.
    earlier_reading = stored.filter(source_sha256=source_sha256).select("sheet", "row", "type", earlier_id="id")
    reported = reported.join(earlier_reading.unique(_PLACE), on=_PLACE, how="left", nulls_equal=True)
    is_stored = pl.col("id").is_in(stored["id"].implode())
    reported = reported.with_columns(id=pl.when(is_stored).then("id").otherwise(pl.coalesce("earlier_id", "id")))

    previous = latest_versions(stored).select("id", "version", *_INHERITED)
    reported = reported.join(previous, on="id", how="left", suffix="_old")
    reported = reported.filter(pl.col("version").fill_null(0) >= pl.col("version_old").fill_null(0))
    reported = reported.with_columns(pl.coalesce(name, f"{name}_old") for name in _INHERITED)
    changed = reported.join(stored, on=_CONTENT, how="anti", nulls_equal=True)
    return REPORTED.conform(changed).sort("row", "id")
