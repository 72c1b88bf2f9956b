"""The contract on what the fleet sends, checked by Great Expectations."""

from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from simgate.fleet import judge, limits
from simgate.fleet.fields import MEASURES, Kind
from simgate.fleet.parsing import PROBLEM
from simgate.fleet.tables.base import FLAW
from simgate.workspace.storage import RecordPart

EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)


class ExpectationResult(RecordPart):
    name: str
    expectation: str
    rows: int
    unexpected: int


@dataclass(frozen=True)
class _Rule:
    name: str
    column: pl.Expr
    expectation: str
    arguments: dict[str, object]
    reason: pl.Expr

    @property
    def key(self) -> str:
        return f"{self.expectation}{list(self.arguments.values())}"


def _is_null(name: str, column: pl.Expr, reason: pl.Expr) -> _Rule:
    return _Rule(name, pl.when(column.is_not_null()).then(1.0), "ExpectColumnValuesToBeNull", {}, reason)


def _not_null(name: str, columns: list[str], reason: str) -> _Rule:
    given = pl.when(pl.any_horizontal(pl.col(columns).is_not_null())).then(1.0)
    return _Rule(name, given, "ExpectColumnValuesToNotBeNull", {}, pl.lit(reason))


def _between(name: str, column: pl.Expr, low: float, high: float | None, reason: pl.Expr) -> _Rule:
    """A null passes, which is why a rule of its own asks for each value that is required."""
    return _Rule(name, column, "ExpectColumnValuesToBeBetween", {"min_value": low, "max_value": high}, reason)


def _rules(rows: pl.DataFrame, kind: Kind, labels: dict[str, str], dated: bool) -> list[_Rule]:
    """In the order in which a row's reason is chosen."""
    rules = [_is_null("the row splits into its columns", pl.col(FLAW), pl.col(FLAW))]
    read = [column.removeprefix(PROBLEM) for column in rows.columns if column.startswith(PROBLEM)]
    for name in read:
        label, problem = labels.get(name, name), pl.col(PROBLEM + name)
        rules.append(_is_null(f"{label} can be read", problem, pl.lit(f"{label}: ") + problem))
    if "time" in read and dated:
        days = EARLIEST.timestamp() // 86_400, datetime.now(UTC).timestamp() // 86_400 + 1
        reason = pl.format("its date, {}, is in the future or before 1990", pl.col("time").dt.date())
        rules.append(_between("the time is plausible", pl.col("time").dt.epoch("d"), *days, reason))
    for name in (name for name in read if name in MEASURES):
        rules.append(_between(f"{name} is not negative", pl.col(name).sign(), 0, None, pl.lit(f"{name} is negative")))
    if kind == "log":
        rules.append(_not_null("it has a time", ["time"], "it has no time"))
    elif kind == "incidents":
        rules.append(
            _not_null("it says what happened", ["type", "description", "code"], "it has no type and no description")
        )
    else:
        rules.append(_not_null("it has an outcome", ["success", "successes", "scores"], "it has no outcome"))
        rules.append(_not_null("it names a checkpoint", ["checkpoint", "checkpoint_sha256"], "it names no checkpoint"))
        rules += _count_rules() if "successes" in read else []
    return rules


def _count_rules() -> list[_Rule]:
    successes, trials, failures = pl.col("successes"), pl.col("trials"), pl.col("failures")
    total = pl.coalesce(trials, successes + failures)
    unknown = pl.when(successes.is_not_null() & total.is_null()).then(1)
    odd = (successes % 1 + total % 1 + (total - successes - failures).abs().fill_null(0)).replace(0.0, None)
    return [
        _is_null("successes come with a count of trials", unknown, pl.lit("it counts successes, and not trials")),
        _is_null("counts are whole and add up", odd, pl.lit("its counts are not whole numbers that add up")),
        _between(
            "counts are in order",
            pl.min_horizontal(successes, total - successes),
            0,
            None,
            pl.format("it counts {} successes in {} trials", successes, total),
        ),
        _between(
            "counts are within the limit",
            total,
            0,
            limits.RECORDS,
            pl.lit(f"it counts more than {limits.RECORDS:,} trials"),
        ),
    ]


_JUDGED: dict[tuple[str, float | None], bool] = {}
"""By expectation and value: whether the value is unexpected. A run of Great Expectations costs a tenth of a second, so
it sees each distinct value once, however many rows and files hold it."""


def _judge(rules: dict[str, _Rule], values: dict[str, list[float | None]]) -> None:
    """By the key of an expectation: a rule that has it, and the values that are still to be judged."""
    answers = judge.unexpected([(rules[key].expectation, rules[key].arguments, found) for key, found in values.items()])
    for (key, found), failed in zip(values.items(), map(set, answers), strict=True):
        _JUDGED.update({(key, value): index in failed for index, value in enumerate(found)})


def check_rows(
    rows: pl.DataFrame, kind: Kind, labels: dict[str, str], dated: bool = True
) -> tuple[pl.Series, list[ExpectationResult]]:
    """Each row's reason for quarantine, or null, and how each expectation fared. `labels` names fields by header."""
    rules = _rules(rows, kind, labels, dated)
    table = rows.with_columns(rule.column.cast(pl.Float64).alias(f"#{i}") for i, rule in enumerate(rules))
    columns = [table[f"#{index}"] for index in range(len(rules))]
    distinct = [[None] if not column.count() else column.unique().to_list() for column in columns]
    unjudged: dict[str, list[float | None]] = {}
    for rule, values in zip(rules, distinct, strict=True):
        if new := [value for value in values if (rule.key, value) not in _JUDGED]:
            unjudged[rule.key] = list(dict.fromkeys([*unjudged.get(rule.key, []), *new]))
    if unjudged:
        _judge({rule.key: rule for rule in rules}, unjudged)
    reasons, results = [], []
    for rule, column, values in zip(rules, columns, distinct, strict=True):
        bad = pl.Series([value for value in values if _JUDGED[rule.key, value]], dtype=pl.Float64)
        failed = column.is_in(bad.implode(), nulls_equal=True) if len(bad) else None
        reasons += [] if failed is None else [pl.when(failed).then(rule.reason)]
        unexpected = 0 if failed is None else int(failed.sum())
        results.append(
            ExpectationResult(name=rule.name, expectation=rule.expectation, rows=len(rows), unexpected=unexpected)
        )
    return rows.with_columns(reason=pl.coalesce(*reasons, pl.lit(None, pl.String)))["reason"], results
