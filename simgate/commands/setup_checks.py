"""The result of one of `simgate doctor`'s checks, and how a check is run.

The checks themselves are in `setup_machine`, `setup_stores`, `setup_contents` and `setup_engine`. Each tests a part by
using it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from simgate.errors import SimgateError, describe_error

Status = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class SetupCheck:
    """The result of one check. The fields are keys of `simgate doctor --json`."""

    name: str
    status: Status
    detail: str
    """What was found, and how to fix it."""


def run_check(name: str, check: Callable[[], tuple[Status, str]], status_on_error: Status = "fail") -> SetupCheck:
    """Run a function that returns a status and a detail. If it raises an expected error, that becomes the detail."""
    try:
        status, detail = check()
    except SimgateError as error:
        return SetupCheck(name, status_on_error, str(error))
    except OSError as error:
        return SetupCheck(name, status_on_error, describe_error(error))
    return SetupCheck(name, status, detail)
