"""The declared version of a part of simgate that decides what a checkpoint is tested on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

VersionNumbers = Mapping[str, int]
"""By the stored name of a part, such as `fault/friction` or `monitors`."""


@dataclass(frozen=True)
class Version:
    """The version of a fault, a task or another part that affects episodes.

    Raise it when the part behaves differently, and never for a refactor or a message.
    Episodes are stored under these numbers. The reference episodes in the tests fail if a change does not raise one.
    """

    number: int
    """Counts from 1."""
    changes: Mapping[int, str] = field(default_factory=dict)
    """For each number from 2 on: a whole sentence that tells a team what changed. Decisions show it."""

    def __post_init__(self) -> None:
        if sorted(self.changes) != list(range(2, self.number + 1)):
            raise ValueError(f"The version {self.number} must say what changed in each version after the first.")

    def changes_between(self, before: int, after: int) -> str:
        """Say what changed, as far as this release knows."""
        if before > after:
            return "An older release of simgate is in use than before."
        return " ".join(self.changes.get(number, "") for number in range(before + 1, after + 1)).strip()


def raised_versions(numbers: VersionNumbers) -> dict[str, int]:
    """Return the numbers above 1. Only these enter a key, so that a new part of simgate changes no old key."""
    return {name: number for name, number in numbers.items() if number > 1}
