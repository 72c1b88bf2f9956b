"""The ids of planned trials, and the check that no row of a trial sheet has gone missing.

An id says which row of which sheet a trial is, and under which settings the sheet was written. For example,
`T-3fa9c1-f20-60-n80-007` is row 7 of the 80 rows of the sheet 3fa9c1. That sheet was planned with fixed bounds (`f`),
and with 20 trials in each stratum if the simulator is trusted or 60 if not.
"""

from collections.abc import Iterator, Sequence
from typing import get_args

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.trial_series import in_judging_order
from simgate.gate.waivers import Waivers, waiver_id
from simgate.system.text import count, short_list
from simgate.workspace.settings import Bounds, TrialSettings

_TRIAL_ID_PATTERN = (
    r"(?i)^T-(?<sheet>[0-9a-f]{6})-(?<bounds>[fas])(?<with_sim>\d{1,7})-(?<without_sim>\d{1,7})"
    r"(?:-n(?<rows>\d{1,6}))?-(?<row>\d{1,6})$"
)
"""The first release's ids do not say how many rows their sheet has."""
_BOUNDS_BY_LETTER = {name[0]: name for name in get_args(Bounds)}


def trial_id(sheet: str, rules: TrialSettings, rows: int, row: int) -> str:
    """Return the id of one row of a sheet that has `rows` of them. Rows count from 1."""
    design = f"{rules.bounds[0]}{rules.per_stratum}-{rules.per_stratum_without_sim}"
    return f"T-{sheet[:6]}-{design}-n{rows}-{row:03}"


def committed_rules(trials: pl.DataFrame, rules: TrialSettings) -> TrialSettings | None:
    """Return `rules` with the bounds and counts of the candidate's first planned trial, or None if none was planned.

    People can count a sheet's successes without asking the gate, so the design is binding once the trials have begun.
    """
    planned = _parse_ids(in_judging_order(trials))
    if planned.is_empty():
        return None
    first_trial = planned.row(0, named=True)
    design = {
        "bounds": _BOUNDS_BY_LETTER[first_trial["bounds"]],
        "per_stratum": max(first_trial["with_sim"], 1),
        "per_stratum_without_sim": max(first_trial["without_sim"], 1),
    }
    return rules.model_copy(update=design)


def check_sheets(trials: pl.DataFrame, sha256: str, last_unrun: Sequence[str], waivers: Waivers) -> Iterator[Check]:
    """Yield a check for each sheet that has trials of the candidate `sha256` and lacks rows.

    A sheet is run from the top, so a row that is gone may be a failure that was deleted. `trials` are all on record.
    `last_unrun` has the id of the last row of each sheet whose end came in blank. Those rows are still to be run.
    """
    unrun = pl.DataFrame({"ref": last_unrun, "checkpoint_sha256": None}, schema_overrides={"ref": pl.String})
    last_blank_rows = dict(_parse_ids(unrun).sort("row").select("sheet", "row").iter_rows())
    for (sheet,), sheet_trials in _parse_ids(trials).sort("sheet").group_by("sheet", maintain_order=True):
        missing = _missing_rows(sheet_trials, last_blank_row=last_blank_rows.get(sheet, 0))
        if missing and sha256 in sheet_trials["checkpoint_sha256"]:
            yield _missing_rows_check(str(sheet), missing, waivers)


def _parse_ids(trials: pl.DataFrame) -> pl.DataFrame:
    """Return the planned trials, each with its checkpoint's hash and a column for each part of its id."""
    id_parts = pl.col("ref").str.to_lowercase().str.extract_groups(_TRIAL_ID_PATTERN).struct.unnest()
    planned = trials.select("checkpoint_sha256", id_parts).drop_nulls("sheet")
    return planned.cast(dict.fromkeys(("with_sim", "without_sim", "rows", "row"), pl.Int64))


def _missing_rows(sheet_trials: pl.DataFrame, last_blank_row: int) -> list[int]:
    """Return the rows that were skipped, and those at the sheet's end that came in neither filled nor blank."""
    recorded_rows = set(sheet_trials["row"])
    last_recorded_row = max(recorded_rows)
    skipped = set(range(1, last_recorded_row)) - recorded_rows

    last_delivered_row = max(last_recorded_row, last_blank_row)
    planned_rows = sheet_trials["rows"][0] or 0
    cut_off = range(last_delivered_row + 1, planned_rows + 1)
    return sorted(skipped.union(cut_off))


def _missing_rows_check(sheet: str, missing: list[int], waivers: Waivers) -> Check:
    how_many = count(len(missing), "row")
    examples = short_list([f"{row:03}" for row in missing])
    check = waivers.check(
        f"sheet/{sheet}",
        waiver_id("sheet", sheet, missing),
        status="insufficient",
        finding=f"The sheet T-{sheet} lacks {how_many} ({examples}), which may be failures left out.",
        remedy="Put them back, with their outcomes or still blank at its end",
    )
    return check.model_copy(update={"numbers": {"rows": len(missing)}})
