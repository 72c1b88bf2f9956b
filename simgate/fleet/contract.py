"""The built-in contract that each row of a table must meet. Great Expectations evaluates it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from simgate.fleet import gx_process, limits
from simgate.fleet.fields import MEASURES, TableKind
from simgate.fleet.parsing import PROBLEM_PREFIX
from simgate.fleet.tables.base import FLAW
from simgate.workspace.storage import RecordPart

EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
BAD_DATE = "its date"
"""The start of the reason for a row whose date is implausible."""
_DAY_S = 86_400

_IS_UNEXPECTED: dict[tuple[str, float | None], bool] = {}
"""Great Expectations' answers, by rule key and value. A run of it costs a tenth of a second, so it sees each distinct
value only once, however many rows and files have that value."""


class ExpectationResult(RecordPart):
    """How many rows one expectation checked, and how many of them failed it."""

    name: str
    expectation: str
    rows: int
    unexpected: int


@dataclass(frozen=True)
class _Rule:
    """An expectation on a number that is computed from each row."""

    name: str
    value: pl.Expr
    expectation: str
    """The name of its class in Great Expectations."""
    arguments: dict[str, object]
    reason: pl.Expr
    """What to say of a row that fails."""

    @property
    def key(self) -> str:
        """Rules with the same key give the same answer for the same value."""
        return f"{self.expectation}{list(self.arguments.values())}"


def check_rows(
    rows: pl.DataFrame, kind: TableKind, headers: dict[str, str], has_dates: bool = True
) -> tuple[pl.Series, list[ExpectationResult]]:
    """Return each parsed row's reason for quarantine (null if it passes), and the result of each rule.

    `headers` gives the file's header for each field, so that a reason names the column as its author does.
    """
    rules = _rules(rows, kind, headers, has_dates)
    table = rows.with_columns(rule.value.cast(pl.Float64).alias(f"#{index}") for index, rule in enumerate(rules))
    columns = [table[f"#{index}"] for index in range(len(rules))]
    distinct_values: list[list[float | None]] = [
        column.unique().to_list() if column.count() else [None] for column in columns
    ]
    _evaluate_new_values(rules, distinct_values)

    reasons = []
    results = []
    for rule, column, values in zip(rules, columns, distinct_values, strict=True):
        bad_values = pl.Series([value for value in values if _IS_UNEXPECTED[rule.key, value]], dtype=pl.Float64)
        failures = 0
        if len(bad_values):
            has_failed = column.is_in(bad_values.implode(), nulls_equal=True)
            reasons.append(pl.when(has_failed).then(rule.reason))
            failures = int(has_failed.sum())
        results.append(
            ExpectationResult(name=rule.name, expectation=rule.expectation, rows=len(rows), unexpected=failures)
        )
    first_reason = pl.coalesce(*reasons, pl.lit(None, pl.String))
    return rows.with_columns(reason=first_reason)["reason"], results


def _evaluate_new_values(rules: list[_Rule], distinct_values: list[list[float | None]]) -> None:
    """Ask Great Expectations, in one run, about the values that _IS_UNEXPECTED lacks, and add its answers."""
    new_values: dict[str, list[float | None]] = {}
    for rule, values in zip(rules, distinct_values, strict=True):
        unknown = [value for value in values if (rule.key, value) not in _IS_UNEXPECTED]
        if unknown:
            new_values[rule.key] = list(dict.fromkeys(new_values.get(rule.key, []) + unknown))
    if not new_values:
        return

    rule_by_key = {rule.key: rule for rule in rules}
    checks = [(rule_by_key[key].expectation, rule_by_key[key].arguments, values) for key, values in new_values.items()]
    answers = gx_process.find_unexpected(checks)
    for (key, values), answer in zip(new_values.items(), answers, strict=True):
        failed_indices = set(answer)
        for index, value in enumerate(values):
            _IS_UNEXPECTED[key, value] = index in failed_indices


def _rules(rows: pl.DataFrame, kind: TableKind, headers: dict[str, str], has_dates: bool) -> list[_Rule]:
    """Return the rules for a table. A row that fails several gets the reason of the first."""
    rules = [_must_be_null("the row splits into its columns", pl.col(FLAW), reason=pl.col(FLAW))]
    fields = [column.removeprefix(PROBLEM_PREFIX) for column in rows.columns if column.startswith(PROBLEM_PREFIX)]
    for name in fields:
        header = headers.get(name, name)
        problem = pl.col(PROBLEM_PREFIX + name)
        rules.append(_must_be_null(f"{header} can be read", problem, reason=pl.lit(f"{header}: ") + problem))
    if "time" in fields and has_dates:
        rules.append(_plausible_date_rule())
    for name in fields:
        if name in MEASURES:
            reason = pl.lit(f"{name} is negative")
            rules.append(_must_be_between(f"{name} is not negative", pl.col(name).sign(), 0, None, reason))

    if kind == "log":
        rules.append(_must_have_any("it has a time", ["time"], "it has no time"))
    elif kind == "incidents":
        what_happened = ["type", "description", "code"]
        rules.append(_must_have_any("it says what happened", what_happened, "it has no type and no description"))
    else:
        checkpoint = ["checkpoint", "checkpoint_sha256"]
        rules.append(_must_have_any("it has an outcome", ["success", "successes", "scores"], "it has no outcome"))
        rules.append(_must_have_any("it names a checkpoint", checkpoint, "it names no checkpoint"))
        if "successes" in fields:
            rules += _count_rules()
    return rules


def _plausible_date_rule() -> _Rule:
    first_day = EARLIEST.timestamp() // _DAY_S
    tomorrow = datetime.now(UTC).timestamp() // _DAY_S + 1
    reason = pl.format(BAD_DATE + ", {}, is in the future or before 1990", pl.col("time").dt.date())
    return _must_be_between("the time is plausible", pl.col("time").dt.epoch("d"), first_day, tomorrow, reason)


def _count_rules() -> list[_Rule]:
    """Return the rules for rows that count several trials, such as 45 successes in 50."""
    successes = pl.col("successes")
    failures = pl.col("failures")
    total = pl.coalesce(pl.col("trials"), successes + failures)
    lacks_total = pl.when(successes.is_not_null() & total.is_null()).then(1)
    discrepancy = successes % 1 + total % 1 + (total - successes - failures).abs().fill_null(0)
    return [
        _must_be_null(
            "successes come with a count of trials", lacks_total, reason=pl.lit("it counts successes, and not trials")
        ),
        _must_be_null(
            "counts are whole and add up",
            discrepancy.replace(0.0, None),
            reason=pl.lit("its counts are not whole numbers that add up"),
        ),
        _must_be_between(
            "counts are in order",
            pl.min_horizontal(successes, total - successes),
            low=0,
            high=None,
            reason=pl.format("it counts {} successes in {} trials", successes, total),
        ),
        _must_be_between(
            "counts are within the limit",
            total,
            low=0,
            high=limits.RECORDS,
            reason=pl.lit(f"it counts more than {limits.RECORDS:,} trials"),
        ),
    ]


def _must_be_null(name: str, column: pl.Expr, reason: pl.Expr) -> _Rule:
    one_if_present = pl.when(column.is_not_null()).then(1.0)
    return _Rule(name, one_if_present, "ExpectColumnValuesToBeNull", {}, reason)


def _must_have_any(name: str, columns: list[str], reason: str) -> _Rule:
    one_if_any = pl.when(pl.any_horizontal(pl.col(columns).is_not_null())).then(1.0)
    return _Rule(name, one_if_any, "ExpectColumnValuesToNotBeNull", {}, pl.lit(reason))


def _must_be_between(name: str, column: pl.Expr, low: float, high: float | None, reason: pl.Expr) -> _Rule:
    """Build a range rule. A null passes it, so a required value needs `_must_have_any` as well."""
    return _Rule(name, column, "ExpectColumnValuesToBeBetween", {"min_value": low, "max_value": high}, reason)
