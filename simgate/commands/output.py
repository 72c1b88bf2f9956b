"""What a command answers with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class CommandOutput:
    document: Mapping[str, Any]
    """As `--json` prints it."""
    lines: Iterable[str]
    """For a person. They can be read once."""
    exit_status: int = 0
    errors: Sequence[str] = ()
    """What went wrong, although there is an answer."""
    table: "Callable[[], pl.DataFrame] | None" = None
