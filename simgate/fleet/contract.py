"""The contract on what the fleet sends, checked by Great Expectations."""

import functools
import logging
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from simgate.fleet import limits
from simgate.fleet.fields import MEASURES, Kind
from simgate.fleet.parsing import PROBLEM
from simgate.fleet.tables.base import FLAW
from simgate.storage import Part

EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)


class ExpectationResult(Part):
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


def _is_null(name: str, column: pl.Expr, reason: pl.Expr) -> _Rule:
    return _Rule(name, pl.when(column.is_not_null()).then(1.0), "ExpectColumnValuesToBeNull", {}, reason)


def _not_null(name: str, columns: list[str], reason: str) -> _Rule:
    given = pl.when(pl.any_horizontal(pl.col(columns).is_not_null())).then(1.0)
    return _Rule(name, given, "ExpectColumnValuesToNotBeNull", {}, pl.lit(reason))


def _between(name: str, column: pl.Expr, low: float, high: float | None, reason: pl.Expr) -> _Rule:
    """A null passes, which is why a rule of its own asks for each value that is required."""
    return _Rule(name, column, "ExpectColumnValuesToBeBetween", {"min_value": low, "max_value": high}, reason)


def _rules(rows: pl.DataFrame, kind: Kind, labels: dict[str, str]) -> list[_Rule]:
    """In the order in which a row's reason is chosen."""
    rules = [_is_null("the row splits into its columns", pl.col(FLAW), pl.col(FLAW))]
    read = [column.removeprefix(PROBLEM) for column in rows.columns if column.startswith(PROBLEM)]
    for name in read:
        label, problem = labels.get(name, name), pl.col(PROBLEM + name)
        rules.append(_is_null(f"{label} can be read", problem, pl.lit(f"{label}: ") + problem))
    if "time" in read:
        latest = datetime.now(UTC) + timedelta(days=1)
        reason = pl.format("its date, {}, is in the future or before 1990", pl.col("time").dt.date())
        rules.append(
            _between(
                "the time is plausible", pl.col("time").dt.epoch("s"), EARLIEST.timestamp(), latest.timestamp(), reason
            )
        )
    for name in (name for name in read if name in MEASURES):
        rules.append(_between(f"{name} is not negative", pl.col(name), 0, None, pl.lit(f"{name} is negative")))
    if kind == "log":
        rules.append(_not_null("it has a time", ["time"], "it has no time"))
    elif kind == "incidents":
        rules.append(_not_null("it says what happened", ["type", "description"], "it has no type and no description"))
    else:
        rules.append(_not_null("it has an outcome", ["success", "successes"], "it has no outcome"))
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


@functools.cache
def _great_expectations() -> tuple[Any, Any]:
    """Importing it takes seconds, so that waits for the first new file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return gx, context.data_sources.add_pandas("fleet").add_dataframe_asset(
        "rows"
    ).add_batch_definition_whole_dataframe("all")


def check_rows(rows: pl.DataFrame, kind: Kind, labels: dict[str, str]) -> tuple[pl.Series, list[ExpectationResult]]:
    """Each row's reason for quarantine, or null, and how each expectation fared. `labels` names fields by header."""
    gx, definition = _great_expectations()
    rules = {rule.name: rule for rule in _rules(rows, kind, labels)}
    table = rows.with_columns(rule.column.cast(pl.Float64).alias(name) for name, rule in rules.items()).select(
        list(rules)
    )
    suite = gx.ExpectationSuite(
        kind,
        [getattr(gx.expectations, rule.expectation)(column=name, **rule.arguments) for name, rule in rules.items()],
    )
    batch = definition.get_batch({"dataframe": table.to_pandas()})
    outcome = batch.validate(suite, result_format={"result_format": "COMPLETE", "partial_unexpected_count": 0})
    failed = {
        result.expectation_config.kwargs["column"]: result.result["unexpected_index_list"] for result in outcome.results
    }
    row = pl.int_range(pl.len())
    reasons = [pl.when(row.is_in(failed[name])).then(rule.reason) for name, rule in rules.items() if failed[name]]
    reason = rows.with_columns(reason=pl.coalesce(*reasons, pl.lit(None, pl.String)))["reason"]
    return reason, [
        ExpectationResult(name=name, expectation=rule.expectation, rows=len(rows), unexpected=len(failed[name]))
        for name, rule in rules.items()
    ]
