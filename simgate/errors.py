"""The two kinds of failure that a command reports in plain words."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SimgateError(Exception):
    """Something failed that is not the input's fault."""

    exit_status = 1


class InputError(SimgateError):
    """A file, argument or setting is wrong. The message says which, what was found and what to do."""

    exit_status = 2


class Terminated(SystemExit):
    """A signal ends the process."""


def raise_terminated(signal_number: int, _frame: object) -> None:
    """Handle a signal by raising, so that each `finally` runs."""
    raise Terminated(128 + signal_number)


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """Run a team's code in simgate's own process. A `sys.exit(0)` in it would otherwise pass for a `ship`."""
    try:
        yield
    except Terminated:
        raise
    except SystemExit as error:
        raise InputError(f"it called sys.exit({error.code!r:.60})") from error


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest valid choice, or lists them all where none is near."""
    names = sorted(choices)
    near = difflib.get_close_matches(name, names, n=1)
    if near:
        return f"Did you mean '{near[0]}'?"
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names)}."


def as_clause(error: Exception) -> str:
    """Return an error's message as it reads after a colon."""
    message = str(error)
    return message[:1].lower() + message[1:]


def describe_error(error: BaseException) -> str:
    """Return an exception as one short line."""
    kind = "" if isinstance(error, SimgateError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())[:500]
