"""The output of a command, before it is printed or handed to Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class CommandOutput:
    """A command's result, both as data and as text."""

    document: Mapping[str, Any]
    """The data that `--json` prints."""
    lines: Iterable[str]
    """The text for a person. It may be a generator, so read it only once."""
    exit_status: int = 0
    """The status that the command line exits with."""
    errors: Sequence[str] = ()
    """Errors that did not prevent a result. The command line prints them last, and the Python API raises them."""
    table: "Callable[[], pl.DataFrame] | None" = None
    """Builds the DataFrame that the Python API returns, for a command that has one."""
