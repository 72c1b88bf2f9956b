"""Compare what was read from a file with the store, and pick out what is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from simgate.fleet.contents import FileContents
from simgate.fleet.incidents import find_new_incidents, incidents_from_reports
from simgate.fleet.records import QUARANTINE, REPORTED
from simgate.fleet.store import FleetStore, Row
from simgate.fleet.trials import RecordedTrials, compare_with_record, trials_in
from simgate.policies.checkpoints import Checkpoint

_PLACE = ["sheet", "row"]


@dataclass(frozen=True)
class NewRows:
    """What one file adds to the store."""

    table: str
    """The store's table that `records` go to: `trials` or `incidents`."""
    records: list[dict[str, Any]]
    quarantine: pl.DataFrame
    good_rows: int
    """How many of the file's rows are neither skipped nor quarantined."""
    rows_taken: int
    """How many of the good rows are no duplicates."""
    remarks: Sequence[Row] = ()


def new_trial_rows(
    contents: FileContents, store: FleetStore, checkpoints: Sequence[Checkpoint], sha256: str, source: str
) -> NewRows:
    """Return what a table of trials adds. A row that conflicts with a stored trial joins the quarantine."""
    rows = _recorded_rows_first(contents, store, sha256)
    in_file = trials_in(rows)
    stored = store.trials_to_compare(in_file, source, sha256)
    trial_ids = {*stored["id"], *(trial["id"] for trial in in_file)}
    on_record = RecordedTrials(stored, store.remarks_on(trial_ids), checkpoints, store.batch)
    compared = compare_with_record(rows, in_file, on_record, sha256, source)

    quarantine = contents.quarantine
    if len(compared.quarantine):
        harm_by_place = contents.rows.select(*_PLACE, "may_be_severe")
        conflicting = compared.quarantine.drop("may_be_severe")
        conflicting = conflicting.join(harm_by_place, on=_PLACE, how="left", nulls_equal=True, maintain_order="left")
        quarantine = pl.concat([quarantine, QUARANTINE.conform(conflicting)])
    return NewRows(
        table="trials",
        records=compared.new,
        quarantine=quarantine,
        good_rows=contents.good_rows - len(compared.quarantine),
        rows_taken=compared.rows_taken,
        remarks=compared.remarks,
    )


def new_incident_rows(
    contents: FileContents,
    detected: pl.DataFrame,
    store: FleetStore,
    sha256: str,
    deployments: str | None,
    was_read_before: bool,
) -> NewRows:
    """Return what a table of incidents adds, or what a log adds through the incidents `detected` in it."""
    is_log = contents.kind == "log"
    if contents.good_rows and not is_log:
        reported = incidents_from_reports(_recorded_rows_first(contents, store, sha256))
        # Of two equal versions of a report the lower row wins, so put them back in the file's order.
        reported.sort(key=lambda incident: (contents.sheets.index(incident["sheet"]), incident["row"]))
    else:
        reported = detected.to_dicts()
    for incident in reported:
        incident["deployments"] = deployments
    incidents = _new_incidents(reported, store, sha256)

    if not is_log:
        rows_taken = len(incidents)
    elif not incidents and (was_read_before or len(reported)):
        rows_taken = 0  # A log is a duplicate as a whole, or not at all.
    else:
        rows_taken = contents.good_rows
    return NewRows(
        table="incidents",
        records=incidents,
        quarantine=contents.quarantine,
        good_rows=contents.good_rows,
        rows_taken=rows_taken,
    )


def _new_incidents(reported: list[dict[str, Any]], store: FleetStore, sha256: str) -> list[dict[str, Any]]:
    ids = [incident["id"] for incident in reported]
    stored = store.incident_history(ids, sha256)
    if stored.is_empty() and len(set(ids)) == len(ids):  # There is nothing to compare, so no frame is needed.
        return sorted(reported, key=lambda incident: (incident["row"] or 0, incident["id"]))
    return find_new_incidents(REPORTED.of(reported), stored, sha256).to_dicts()


def _recorded_rows_first(contents: FileContents, store: FleetStore, sha256: str) -> pl.DataFrame:
    """Return the good rows. If a suite once quarantined some of this file's, put those that were accepted then first.

    Rows that look alike are told apart by counting them. A released row must not take the number of one below it.
    """
    if sha256 not in store.checked_by_suite:
        return contents.rows
    places = store.places_recorded(contents.kind, sha256)
    recorded = contents.rows.join(places, on=_PLACE, how="semi", nulls_equal=True, maintain_order="left")
    others = contents.rows.join(places, on=_PLACE, how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat([recorded, others])
