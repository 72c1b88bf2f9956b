"""Run Great Expectations in a process of its own. Importing it takes seconds, which ingest spends on other work.

The other end is `gx_worker`. Each request and each answer is one line of JSON.
"""

import atexit
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

from simgate.errors import SimgateError

ValueCheck = tuple[str, Mapping[str, object], Sequence[float | None]]
"""The name of an expectation's class, its arguments, and the values to check."""

_QUOTED_ERROR_CHARACTERS = 500


@functools.cache
def start() -> tuple["subprocess.Popen[str]", IO[str]]:
    """Start the process unless it is running. Return it, and the file that collects its errors."""
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lasts as long as the process)
    # With -P, no file in the current folder can pose as a module.
    command = [sys.executable, "-P", "-m", "simgate.fleet.gx_worker"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True)
    atexit.register(process.__exit__, None, None, None)
    atexit.register(process.kill)
    return process, errors


def find_unexpected(checks: Sequence[ValueCheck]) -> list[list[int]]:
    """Return, for each check, the indices of the values that fail it."""
    indices: list[list[int]] = request("find_unexpected", checks=checks)
    return indices


def request(method: str, **arguments: object) -> Any:
    """Call a method of `gx_worker.Worker`, and return what it returns."""
    process, errors = start()
    assert process.stdin and process.stdout
    try:
        print(json.dumps([method, arguments]), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())
    except (BrokenPipeError, ValueError) as error:
        start.cache_clear()
        errors.seek(0)
        cause = errors.read()[-_QUOTED_ERROR_CHARACTERS:].strip() or "it was ended"
        raise SimgateError(f"Great Expectations failed: {cause}") from error
