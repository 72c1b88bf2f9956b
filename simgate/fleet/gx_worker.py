"""The process that `gx_process` starts. It answers requests until its input ends."""

import gc
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from simgate.fleet.gx_process import ValueCheck

_UNUSED_BACKENDS = ("boto3", "botocore", "sqlalchemy")
"""Great Expectations would import each of these that is installed, and needs none for a table in memory."""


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
