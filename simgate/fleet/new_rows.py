"""Compare what was read from a file with the store, and pick out what is new."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from simgate.fleet.contents import FileContents
from simgate.fleet.incidents import find_new_incidents, incidents_from_reports
from simgate.fleet.records import QUARANTINE, REMARKS
from simgate.fleet.store import FleetStore
from simgate.fleet.trials import RecordedTrials, compare_with_record
from simgate.policies.checkpoints import Checkpoint

_PLACE = ["sheet", "row"]


@dataclass(frozen=True)
class NewRows:
    """What one file adds to the store."""

    table: str
    """The store's table that `records` go to: `trials` or `incidents`."""
    records: pl.DataFrame
    quarantine: pl.DataFrame
    good_rows: int
    """How many of the file's rows are neither skipped nor quarantined."""
    rows_taken: int
    """How many of the good rows are no duplicates."""
    remarks: pl.DataFrame = field(default_factory=REMARKS.of)


def new_trial_rows(
    contents: FileContents, store: FleetStore, checkpoints: Sequence[Checkpoint], sha256: str, source: str
) -> NewRows:
    """Return what a table of trials adds. A row that conflicts with a stored trial joins the quarantine."""
    on_record = RecordedTrials(store.trial_history(), store.remarks(), checkpoints, store.batch)
    compared = compare_with_record(_recorded_rows_first(contents, store, sha256), on_record, sha256, source)
    harm_by_place = contents.rows.select(*_PLACE, "may_be_severe")
    conflicting = compared.quarantine.drop("may_be_severe")
    conflicting = conflicting.join(harm_by_place, on=_PLACE, how="left", nulls_equal=True, maintain_order="left")
    return NewRows(
        table="trials",
        records=compared.new,
        quarantine=pl.concat([contents.quarantine, QUARANTINE.conform(conflicting)]),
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
    reported = detected
    if contents.good_rows and not is_log:
        reported = incidents_from_reports(_recorded_rows_first(contents, store, sha256))
        # Of two equal versions of a report the lower row wins, so put them back in the file's order.
        in_file_order = contents.rows.select(_PLACE).join(reported, on=_PLACE, nulls_equal=True, maintain_order="left")
        reported = in_file_order.select(reported.columns)
    reported = reported.with_columns(deployments=pl.lit(deployments, pl.String))
    incidents = find_new_incidents(reported, store.incident_history(reported, sha256), sha256)

    if not is_log:
        rows_taken = len(incidents)
    elif incidents.is_empty() and (was_read_before or len(reported)):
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


def _recorded_rows_first(contents: FileContents, store: FleetStore, sha256: str) -> pl.DataFrame:
    """Return the good rows. If a suite once quarantined some of this file's, put those that were accepted then first.

    Rows that look alike are told apart by counting them. A released row must not take the number of one below it.
    """
    if not any(receipt.suites_sha256 and receipt.sha256 == sha256 for receipt in store.receipts):
        return contents.rows
    places = store.places_recorded(contents.kind, sha256)
    recorded = contents.rows.join(places, on=_PLACE, how="semi", nulls_equal=True, maintain_order="left")
    others = contents.rows.join(places, on=_PLACE, how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat([recorded, others])
