"""One way in which a workspace tests less than it did, as facts with no wording."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Difference:
    """The kind, the code, and the keys of the facts are stored spellings: a waiver's id rests on them."""

    kind: str
    code: str
    subject: str
    """A scenario, a hazard, a setting, a task or a file of trials."""
    facts: Mapping[str, Any]
    """Names and numbers, as JSON can hold them."""
