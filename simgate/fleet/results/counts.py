"""Express a row of results as counts of episodes: its successes, its violations and its errors."""

import re
from typing import Any

from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import PROBLEM_PREFIX
from simgate.fleet.results.reasons import Ending, mapped_ending, usual_ending
from simgate.fleet.tables.base import FLAW
from simgate.fleet.tables.cells import YES_NO, word_key

ResultRow = dict[str, Any]
"""The fields of one row of results, with its number as `row`.

- `trials`, `successes`, `errors` and `violations` are counts. The last is None where the file does not give it.
- `single` says whether the row is one episode or a count of several.
- `error` is why the row's errors did not finish, and `reason` is why its one episode failed or did not finish.
- `flagged` says that the episode's column `error` was filled in.
"""

_DECIMAL_NUMBER = r"[-+]?\d*[.,]\d+(e[-+]?\d+)?"
_COUNTED_ERROR = "the file counts it as an error"
_FEWEST_RATE_DECIMALS = 2
_MOST_RATE_DECIMALS = 6


def with_counts(row: ResultRow, mapping: SourceMapping, known_ending: Ending | None) -> ResultRow:
    """Add the counts that follow from a row's outcome, counts or rate. Raise ValueError if the row is bad.

    `known_ending` is what the row's reason means in the harness that wrote the file.
    """
    row = _with_outcome_as_reason(row, mapping)
    _check_cells(row)
    rate = row["rate"] if row["percent"] is None else row["percent"] / 100
    if row["successes"] is None and rate is None:
        return row | _counts_of_one_episode(row, mapping, known_ending)
    return row | _counts_of_many_episodes(row, rate)


def _with_outcome_as_reason(row: ResultRow, mapping: SourceMapping) -> ResultRow:
    """Accept an outcome such as `exception`, which is a reason in place of a yes or a no."""
    word = row["outcome_cell"]
    if not row.get(PROBLEM_PREFIX + "success") or row["origin"] == "real":
        return row
    if not mapped_ending(word, mapping) and usual_ending(word) != "error":
        return row
    return row | {PROBLEM_PREFIX + "success": None, "success": "false", "reason": row["reason"] or word}


def _check_cells(row: ResultRow) -> None:
    if row[FLAW]:
        raise ValueError(row[FLAW])
    for column, problem in row.items():
        if problem and column.startswith(PROBLEM_PREFIX):
            raise ValueError(f"{column.removeprefix(PROBLEM_PREFIX)}: {problem}")
    if not row["task"]:
        raise ValueError("it names no task")
    if not row["checkpoint"] and not row["checkpoint_sha256"]:
        raise ValueError("it names no checkpoint")


def _unless_denied(cell: str | None) -> str | None:
    """Return a cell's text, or None if it is blank or says no."""
    if not cell or YES_NO.get(word_key(cell)) == "false":
        return None
    return cell


def _counts_of_one_episode(row: ResultRow, mapping: SourceMapping, known_ending: Ending | None) -> ResultRow:
    flagged_error = _unless_denied(row["error"])
    if flagged_error and re.fullmatch(_DECIMAL_NUMBER, flagged_error):
        raise ValueError(f"`error` is {flagged_error}, and it is for why an episode did not finish. Rename that column")
    reason = flagged_error or _unless_denied(row["reason"]) or _unless_denied(row["code"])
    is_simulated = row["origin"] != "real"
    ending: Ending | None = "error" if flagged_error else None
    if reason and is_simulated:
        ending = mapped_ending(reason, mapping) or ending or known_ending or usual_ending(reason)

    violations = row["violations"]
    if not violations and row["violation"] is not None:  # If the two columns disagree, the violation counts.
        violations = int(row["violation"] == "true")
    is_error = ending == "error" and not violations  # An error that came after a violation cannot undo it.
    has_failed_anyway = not is_error and (ending == "error" or bool(flagged_error))
    if row["success"] is None and not has_failed_anyway and not (is_error and is_simulated):
        raise ValueError("it has no outcome. If the episode did not finish, say why in a column `error`")

    succeeded = row["success"] == "true" and not has_failed_anyway
    return {
        "trials": 1,
        "successes": int(succeeded and not (is_error and is_simulated)),
        "errors": int(is_error),
        "violations": 1 if violations else violations,  # None stays None: it was not measured.
        "error": reason if is_error else None,
        "reason": None if succeeded and not is_error else reason,
        "flagged": bool(flagged_error),
        "single": True,
    }


def _counts_of_many_episodes(row: ResultRow, rate: float | None) -> ResultRow:
    errors = _count_of_errors(row)
    trials = row["trials"]
    successes = row["successes"]
    if trials is None and successes is not None and row["failures"] is not None:
        trials = successes + row["failures"] + errors
    if trials is None:
        raise ValueError("a rate needs its count of episodes, in a column `episodes`")
    if successes is None:
        assert rate is not None
        successes = _successes_behind(rate, trials)
        _check_rate_counts_errors(rate, trials, errors, successes)
    violations = row["violations"]
    if row["violation"] == "true" and not violations:
        if trials != 1:
            raise ValueError("it reports a violation, so give the number of episodes with one in a column `violations`")
        violations = 1
    for count in (trials, successes, successes + errors, violations or 0):
        if count % 1 or not 0 <= count <= trials:
            raise ValueError(f"its counts must be whole, and no more than its {trials:g} episodes")
    return {
        "trials": int(trials),
        "successes": int(successes),
        "errors": int(min(errors, trials - (violations or 0))),  # An episode with a violation is never an error.
        "violations": violations,
        "error": _COUNTED_ERROR if errors else None,
        "reason": None,
        "flagged": False,
        "single": False,
    }


def _count_of_errors(row: ResultRow) -> int:
    cell = _unless_denied(row["error_count"]) or _unless_denied(row["error"])
    if not cell:
        return 0
    if not word_key(cell).isdecimal():
        raise ValueError(f"it counts episodes, so give the number that ended in an error. Found '{cell[:60]}'")
    if row["origin"] == "real":
        raise ValueError("a real trial cannot end in an error, so count it as a success or a failure")
    return int(word_key(cell))


def _check_rate_counts_errors(rate: float, trials: float, errors: int, successes: int) -> None:
    """Refuse a rate that gives another count if it is of the finished episodes alone."""
    try:
        among_finished = _successes_behind(rate, trials - errors)
    except ValueError:
        return
    if among_finished != successes:
        raise ValueError("its rate may or may not count its errors, so give the count in a column `successes`")


def _successes_behind(rate: float, trials: float) -> int:
    """Return the count of successes that rounds to this rate, to as many decimals as it was written."""
    if not 0 <= rate <= 1:
        raise ValueError(f"the rate is {rate:g}, and a rate lies between 0 and 1. Write 0.85, or 85%")
    decimals = _FEWEST_RATE_DECIMALS
    while decimals < _MOST_RATE_DECIMALS and abs(round(rate, decimals) - rate) >= 1e-12:
        decimals += 1
    nearest = round(rate * trials)
    tolerance = trials * 0.5 * 10**-decimals + 1e-9
    if abs(nearest - rate * trials) > tolerance:
        raise ValueError(f"no count of {trials:g} episodes gives a rate of {rate:g}")
    return nearest
