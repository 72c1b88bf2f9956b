"""Great Expectations, in a process of its own. Importing it takes seconds, which ingest spends on other work."""

import atexit
import functools
import gc
import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import IO, Any

from simgate.errors import SimgateError

Question = tuple[str, Mapping[str, object], Sequence[float | None]]
"""An expectation's class, its arguments, and some values."""


@functools.cache
def start() -> tuple["subprocess.Popen[str]", IO[str]]:
    """The process, which ends when its input does, and its errors."""
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lasts as long as the process)
    command = [sys.executable, "-P", "-m", __name__]  # With -P, no file in the current folder can pose as a module.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True)
    atexit.register(process.__exit__, None, None, None)
    atexit.register(process.kill)
    return process, errors


def unexpected(questions: Sequence[Question]) -> list[list[int]]:
    """For each question, the places of the values that fail it."""
    process, errors = start()
    assert process.stdin and process.stdout
    try:
        print(json.dumps(questions), file=process.stdin, flush=True)
        answers: list[list[int]] = json.loads(process.stdout.readline())
    except (BrokenPipeError, ValueError) as error:
        start.cache_clear()
        errors.seek(0)
        raise SimgateError(f"Great Expectations failed: {errors.read()[-500:].strip() or 'it was ended'}") from error
    return answers


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    warnings.simplefilter("ignore")
    gc.disable()  # A quarter of the import's time would go into collecting.
    for store in ("boto3", "botocore", "sqlalchemy"):  # It would import each that is installed, and needs none here.
        sys.modules[store] = None  # type: ignore[assignment]
    import great_expectations as gx
    import pandas
    from great_expectations.data_context.types.base import ProgressBarsConfig

    gc.freeze()
    gc.enable()
    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    rows: Any = context.data_sources.add_pandas("fleet").add_dataframe_asset("rows")
    definition = rows.add_batch_definition_whole_dataframe("all")
    for line in sys.stdin:
        asked = json.loads(line)
        table = pandas.DataFrame({str(n): pandas.Series(values, dtype=float) for n, (_, _, values) in enumerate(asked)})
        suite = [getattr(gx.expectations, name)(column=str(n), **given) for n, (name, given, _) in enumerate(asked)]
        outcome = definition.get_batch({"dataframe": table}).validate(
            gx.ExpectationSuite("fleet", suite),
            result_format={"result_format": "COMPLETE", "partial_unexpected_count": 0},
        )
        failed = {
            int(r.expectation_config.kwargs["column"]): r.result["unexpected_index_list"] for r in outcome.results
        }
        print(json.dumps([list(map(int, failed[n])) for n in range(len(asked))]), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
