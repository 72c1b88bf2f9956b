"""A planned trial's id says which row of which sheet it is, and under which settings that was written."""

from collections.abc import Iterator, Sequence
from typing import get_args

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.trial_series import in_order
from simgate.gate.waivers import Waivers, waiver_id
from simgate.system.text import count, some
from simgate.workspace.settings import Bounds, TrialSettings

_ID = (
    r"(?i)^T-(?<sheet>[0-9a-f]{6})-(?<bounds>[fas])(?<with_sim>\d{1,7})-(?<without_sim>\d{1,7})"
    r"(?:-n(?<rows>\d{1,6}))?-(?<row>\d{1,6})$"
)
"""The first release's ids do not say how many rows their sheet has."""
_BOUNDS = {name[0]: name for name in get_args(Bounds)}


def trial_id(sheet: str, rules: TrialSettings, rows: int, row: int) -> str:
    """Rows count from 1."""
    return f"T-{sheet[:6]}-{rules.bounds[0]}{rules.per_stratum}-{rules.per_stratum_without_sim}-n{rows}-{row:03}"


def _planned(trials: pl.DataFrame) -> pl.DataFrame:
    parts = pl.col("ref").str.to_lowercase().str.extract_groups(_ID).struct.unnest()
    return (
        trials.select("checkpoint_sha256", parts)
        .drop_nulls("sheet")
        .cast(dict.fromkeys(("with_sim", "without_sim", "rows", "row"), pl.Int64))
    )


def committed_rules(trials: pl.DataFrame, rules: TrialSettings) -> TrialSettings | None:
    """As they stood for the first of a candidate's planned trials. People can count a sheet without asking the gate."""
    for first in _planned(in_order(trials)).head(1).iter_rows(named=True):
        counts = {"per_stratum": max(first["with_sim"], 1), "per_stratum_without_sim": max(first["without_sim"], 1)}
        return rules.model_copy(update={"bounds": _BOUNDS[first["bounds"]], **counts})
    return None


def check_sheets(trials: pl.DataFrame, sha256: str, last_unrun: Sequence[str], waivers: Waivers) -> Iterator[Check]:
    """`trials` are all on record. A sheet is run from the top, so a row that is gone may be a failure that was deleted.

    `last_unrun` has the id of the last row of each sheet whose end came in blank. Those rows are still to be run.
    """
    unrun = _planned(pl.DataFrame({"ref": last_unrun, "checkpoint_sha256": None}, schema_overrides={"ref": pl.String}))
    blank_until = dict(unrun.sort("row").select("sheet", "row").iter_rows())
    for (sheet,), rows in _planned(trials).sort("sheet").group_by("sheet", maintain_order=True):
        on_record = set(rows["row"])
        last_seen = max(*on_record, blank_until.get(sheet, 0))
        missing = sorted({*range(1, max(on_record)), *range(last_seen + 1, (rows["rows"][0] or 0) + 1)} - on_record)
        if missing and sha256 in rows["checkpoint_sha256"]:
            finding = (
                f"The sheet T-{sheet} lacks {count(len(missing), 'row')} ({some([f'{row:03}' for row in missing])}), "
                "which may be failures left out."
            )
            remedy = "Put them back, with their outcomes or still blank at its end"
            check = waivers.check(
                f"sheet/{sheet}", waiver_id("sheet", str(sheet), missing), "insufficient", finding, remedy
            )
            yield check.model_copy(update={"numbers": {"rows": len(missing)}})
