"""The two kinds of failure that a command reports in plain words."""

import difflib
from collections.abc import Iterable


class SimgateError(Exception):
    """Something failed that is not the input's fault."""

    exit_status = 1


class InputError(SimgateError):
    """A file, argument or setting is wrong. The message says which, what was found and what to do."""

    exit_status = 2


def suggest(found: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest valid choice, or lists them all where none is near."""
    names = sorted(choices)
    if near := difflib.get_close_matches(found, names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none yet."


def describe(error: BaseException) -> str:
    """An exception in one short line."""
    kind = "" if isinstance(error, SimgateError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())[:500]
