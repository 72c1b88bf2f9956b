"""The ids of planned trials, the design to which they commit a team, and the check that no row has gone missing.

An id says which row of which sheet a trial is, and under which settings the sheet was written. For example,
`T-3fa9c1-f20-60-n80-007` is row 7 of the 80 rows of the sheet 3fa9c1. That sheet was planned with fixed bounds (`f`),
and with 20 trials in each stratum if the simulator is trusted or 60 if not.

The id of a family's trial has a further part, as in `T-3fa9c1-f20-60-g5be02d-100-200-n200-007`. It gives a hash of the
names of the family's tasks, and the family's two counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.families import Family, families_of
from simgate.gate.trial_series import in_judging_order, usable_trials
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import hash_value
from simgate.system.text import count, short_list
from simgate.workspace.settings import Bounds, GateSettings, TrialSettings

_TRIAL_ID_PATTERN = (
    r"(?i)^T-(?<sheet>[0-9a-f]{6})-(?<bounds>[fas])(?<with_sim>\d{1,7})-(?<without_sim>\d{1,7})"
    r"(?:-g(?<members>[0-9a-f]{6})-(?<family_with_sim>\d{1,7})-(?<family_without_sim>\d{1,7}))?"
    r"(?:-n(?<rows>\d{1,6}))?-(?<row>\d{1,6})$"
)
"""The first release's ids do not say how many rows their sheet has."""
_NUMBERS_IN_ID = ("with_sim", "without_sim", "family_with_sim", "family_without_sim", "rows", "row")
_BOUNDS_BY_LETTER = {name[0]: name for name in get_args(Bounds)}


def trial_id(sheet: str, rules: TrialSettings, rows: int, row: int, family: Family | None = None) -> str:
    """Return the id of one row of a sheet that has `rows` of them. Rows count from 1."""
    design = f"{rules.bounds[0]}{rules.per_stratum}-{rules.per_stratum_without_sim}"
    if family:
        design += f"-g{_members_hash(family)}-{family.settings.trials}-{family.settings.trials_without_sim}"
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


def committed_family(trials: pl.DataFrame, family: Family) -> Family | None:
    """Return the family with the counts of the first of these trials that was planned for one, or None if none was."""
    planned = _parse_ids(in_judging_order(trials)).drop_nulls("members")
    if planned.is_empty():
        return None
    first_trial = planned.row(0, named=True)
    counts = {"trials": first_trial["family_with_sim"], "trials_without_sim": first_trial["family_without_sim"]}
    return replace(family, settings=family.settings.model_copy(update=counts))


def check_grouping(
    trials: pl.DataFrame, candidate: Checkpoint, settings: GateSettings, waivers: Waivers
) -> Iterator[Check]:
    """Block if a task is no longer grouped as it was when the candidate's first trial of it was planned.

    With the results in hand, a team could put a weak task among strong ones, or take it out of a family whose mean it
    lowers. `trials` are all on record.
    """
    families = families_of(candidate.tasks, settings)
    members_now = {task: _members_hash(family) for family in families for task in family.tasks}
    own_trials = trials.filter(checkpoint_sha256=candidate.sha256)
    usable = [usable_trials(own_trials, *family.tasks) for family in families]
    usable += [usable_trials(own_trials, task) for task in candidate.tasks if task not in members_now]

    first_trials = _parse_ids(in_judging_order(pl.concat(usable))).unique("task", keep="first").sort("task")
    regrouped = {}
    for task, members_then in first_trials.select("task", "members").iter_rows():
        if members_then != members_now.get(task):
            regrouped[task] = [members_then, members_now.get(task)]
    if regrouped:
        yield waivers.check(
            "sheet/families",
            waiver_id("regrouped", candidate.sha256, list(regrouped.items())),
            status="insufficient",
            finding=f"The trials of {short_list(list(regrouped))} were begun under another grouping into families, "
            "so this one may have been chosen to fit their results.",
            remedy="Restore gate.families and gate.critical_tasks as they were when the sheet was planned",
        )


def _members_hash(family: Family) -> str:
    """Identify a family by its tasks, so that it may be renamed."""
    return hash_value(sorted(family.tasks))[:6]


def check_sheets(trials: pl.DataFrame, sha256: str, last_unrun: Sequence[str], waivers: Waivers) -> Iterator[Check]:
    """Yield a check for each sheet that has trials of the candidate `sha256` and lacks rows.

    A sheet is run from the top, so a row that is gone may be a failure that was deleted. `trials` are all on record.
    `last_unrun` has the id of the last row of each sheet whose end came in blank. Those rows are still to be run.
    """
    unrun = pl.DataFrame(
        {"ref": last_unrun, "checkpoint_sha256": None, "task": None}, schema_overrides={"ref": pl.String}
    )
    last_blank_rows = dict(_parse_ids(unrun).sort("row").select("sheet", "row").iter_rows())
    for (sheet,), sheet_trials in _parse_ids(trials).sort("sheet").group_by("sheet", maintain_order=True):
        missing = _missing_rows(sheet_trials, last_blank_row=last_blank_rows.get(sheet, 0))
        if missing and sha256 in sheet_trials["checkpoint_sha256"]:
            yield _missing_rows_check(str(sheet), missing, waivers)


def _parse_ids(trials: pl.DataFrame) -> pl.DataFrame:
    """Return the planned trials, each with its checkpoint's hash, its task and a column for each part of its id."""
    id_parts = pl.col("ref").str.to_lowercase().str.extract_groups(_TRIAL_ID_PATTERN).struct.unnest()
    planned = trials.select("checkpoint_sha256", "task", id_parts).drop_nulls("sheet")
    return planned.cast(dict.fromkeys(_NUMBERS_IN_ID, pl.Int64))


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
