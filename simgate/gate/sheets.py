"""A planned trial's id says which row of which sheet it is, and under which settings that was written."""

from collections.abc import Iterator
from typing import get_args

import polars as pl

from simgate.gate.checks import Check
from simgate.gate.trial_series import in_order
from simgate.settings import Bounds, TrialSettings
from simgate.text import count, some

_ID = r"(?i)^T-(?<sheet>[0-9a-f]{6})-(?<bounds>[fas])(?<with_sim>\d{1,7})-(?<without_sim>\d{1,7})-(?<row>\d{1,6})$"
_BOUNDS = {name[0]: name for name in get_args(Bounds)}


def trial_id(sheet: str, rules: TrialSettings, row: int) -> str:
    """Rows count from 1."""
    return f"T-{sheet[:6]}-{rules.bounds[0]}{rules.per_stratum}-{rules.per_stratum_without_sim}-{row:03}"


def _planned(trials: pl.DataFrame) -> pl.DataFrame:
    parts = pl.col("ref").str.to_lowercase().str.extract_groups(_ID).struct.unnest()
    return (
        trials.select("checkpoint_sha256", parts)
        .drop_nulls("sheet")
        .cast(dict.fromkeys(("with_sim", "without_sim", "row"), pl.Int64))
    )


def committed_rules(trials: pl.DataFrame, rules: TrialSettings) -> TrialSettings | None:
    """As they stood for the first of a candidate's planned trials. People can count a sheet without asking the gate."""
    for first in _planned(in_order(trials)).head(1).iter_rows(named=True):
        counts = {"per_stratum": max(first["with_sim"], 1), "per_stratum_without_sim": max(first["without_sim"], 1)}
        return rules.model_copy(update={"bounds": _BOUNDS[first["bounds"]], **counts})
    return None


def check_sheets(trials: pl.DataFrame, sha256: str) -> Iterator[Check]:
    """`trials` are all on record. A sheet is run from the top, so a gap in it may be a failure that was deleted."""
    for (sheet,), rows in _planned(trials).sort("sheet").group_by("sheet", maintain_order=True):
        given = set(rows["row"])
        if sha256 in rows["checkpoint_sha256"] and (missing := sorted(set(range(1, max(given))) - given)):
            reason = (
                f"The sheet T-{sheet} lacks {count(len(missing), 'row')} above its last "
                f"({some([f'{row:03}' for row in missing])}), "
                "which may be failures left out. Put them back with their outcomes, or run them."
            )
            yield Check(name=f"sheet/{sheet}", status="insufficient", reason=reason, numbers={"rows": len(missing)})
