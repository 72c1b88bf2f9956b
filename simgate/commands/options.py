"""Parse and check the values of options."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from simgate.errors import InputError

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler


@dataclass(frozen=True)
class Range:
    """The inclusive range of a numeric argument, as in `Annotated[int, Range(1, 100)]`.

    The Python API enforces it through pydantic. This stands in for `pydantic.Field(ge=low, le=high)`, so that defining
    a command does not import pydantic.
    """

    low: int
    high: int | None = None

    def __get_pydantic_core_schema__(self, number_type: Any, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[number_type, Field(ge=self.low, le=self.high)])


def split_commas(text: str | list[str] | None) -> list[str]:
    """Split `a,b` into its items. A list is returned as it is."""
    if isinstance(text, list):
        return text
    if not text:
        return []
    return [item.strip() for item in text.split(",")]


def parse_assignments(items: Iterable[str], flag: str) -> dict[str, str]:
    """Turn `NAME=VALUE` items into a dictionary. `flag` names the option in an error."""
    assignments = {}
    for item in dict.fromkeys(items):  # An item that is repeated exactly counts where it first appears.
        name, _, value = item.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"{flag} takes NAME=VALUE. Found '{item}'.")
        assignments[name.strip()] = value.strip()
    return assignments
