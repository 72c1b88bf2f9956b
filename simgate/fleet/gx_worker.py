"""The process that `gx_process` starts. It answers requests until its input ends."""

import functools
import gc
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from simgate.errors import describe_error
from simgate.fleet.gx_page import PageRenderer
from simgate.fleet.gx_process import ValueCheck

_UNUSED_BACKENDS = ("boto3", "botocore", "sqlalchemy")
"""Great Expectations would import each of these that is installed, and needs none for a table in memory."""
_EVERY_FAILED_ROW = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 20,
    "return_unexpected_index_query": False,
}
_DETAILS = ("element_count", "unexpected_count", "unexpected_percent", "partial_unexpected_list", "observed_value")
"""The parts of a result that messages and the Data Docs use."""


class Worker:
    """A Great Expectations context in memory. Its public methods are the requests that the process answers."""

    def __init__(self) -> None:
        gc.disable()  # A quarter of the import's time would go into collecting.
        for backend in _UNUSED_BACKENDS:
            sys.modules[backend] = None  # type: ignore[assignment]
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        gc.freeze()
        gc.enable()
        logging.getLogger("great_expectations").setLevel(logging.ERROR)
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset: Any = context.data_sources.add_pandas("fleet").add_dataframe_asset("rows")
        self._whole_table = asset.add_batch_definition_whole_dataframe("all")

    def find_unexpected(self, checks: Sequence[ValueCheck]) -> list[list[int]]:
        """Return, for each check, the indices of the values that fail it."""
        import great_expectations as gx
        import pandas

        columns = {}
        expectations = []
        for number, (class_name, arguments, values) in enumerate(checks):
            column = str(number)
            columns[column] = pandas.Series(values, dtype=float)
            expectations.append(getattr(gx.expectations, class_name)(column=column, **arguments))
        batch = self._whole_table.get_batch({"dataframe": pandas.DataFrame(columns)})
        validation = batch.validate(
            gx.ExpectationSuite("fleet", expectations),
            result_format={"result_format": "COMPLETE", "partial_unexpected_count": 0},
        )
        failed_indices = {}
        for result in validation.results:
            column = result.expectation_config.kwargs["column"]
            failed_indices[column] = [int(index) for index in result.result["unexpected_index_list"]]
        return [failed_indices[column] for column in columns]

    def find_problem(self, type_name: str, kwargs: dict[str, Any]) -> str | None:
        """Return what is wrong with a custom expectation's arguments, or None."""
        from great_expectations.compatibility.pydantic import ValidationError

        try:
            _build_expectation(type_name, kwargs)
            for pattern in [kwargs.get("regex", ""), *kwargs.get("regex_list", [])]:
                re.compile(pattern)
        except ValidationError as error:
            first = error.errors()[0]
            argument = first["loc"][0]
            return first["msg"] if argument == "__root__" else f"{argument}: {first['msg']}"
        except Exception as error:
            return describe_error(error)
        return None

    def validate(self, type_name: str, kwargs: dict[str, Any], path: str) -> dict[str, Any]:
        """Run a custom expectation on a Parquet file.

        The answer has `error`, if it could not be run. Otherwise it has `success`, `details`, and `unexpected_rows`:
        the indices of the rows that fail, or None if the expectation is about the table as a whole.
        """
        import pandas
        from great_expectations.util import convert_to_json_serializable

        try:
            table = pandas.read_parquet(path)
            if kwargs.get("column") in table.select_dtypes("datetime").columns:
                kwargs = _with_utc_bounds(kwargs)
            batch = self._whole_table.get_batch({"dataframe": table})
            validation = batch.validate(_build_expectation(type_name, kwargs), result_format=_EVERY_FAILED_ROW)
        except Exception as error:
            return {"error": describe_error(error)}
        caught = _caught_exception(validation.exception_info)
        if caught:
            return {"error": caught}
        result = validation.result
        indices = result.get("unexpected_index_list")
        if not indices or len(indices) != result.get("unexpected_count"):
            indices = None  # If it failed and does not say in which rows, then all of them are in doubt.
        return {
            "error": None,
            "success": bool(validation.success),
            "unexpected_rows": indices and [int(index) for index in indices],
            "details": convert_to_json_serializable({key: result[key] for key in _DETAILS if key in result}),
        }

    def render_page(self, **content: Any) -> str:
        """Return the HTML of one file's Data Docs."""
        return self._page_renderer.render(**content)

    @functools.cached_property
    def _page_renderer(self) -> PageRenderer:
        return PageRenderer()


def _build_expectation(type_name: str, kwargs: dict[str, Any]) -> Any:
    from great_expectations.expectations.registry import get_expectation_impl

    return get_expectation_impl(type_name)(**kwargs)


def _with_utc_bounds(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Turn the bounds on a time into UTC with no zone, as the column has it. pandas compares it with nothing else."""
    import pandas

    bounds = {}
    for name in ("min_value", "max_value"):
        if isinstance(kwargs.get(name), str):
            bound = pandas.to_datetime(kwargs[name], utc=True, format="ISO8601")
            bounds[name] = bound.tz_localize(None).to_pydatetime()
    return kwargs | bounds


def _caught_exception(exception_info: dict[str, Any] | None) -> str | None:
    """Return the message of an exception that Great Expectations caught. It gives one record, or one a metric."""
    if not exception_info:
        return None
    records = [exception_info] if "raised_exception" in exception_info else exception_info.values()
    for record in records:
        if record["raised_exception"]:
            return " ".join(str(record["exception_message"]).split())[:300].rstrip(".") or "it raised an exception"
    return None


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    warnings.simplefilter("ignore")
    worker = Worker()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        answer = getattr(worker, method)(**arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
