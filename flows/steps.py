"""What each flow asks to be done.

A flow only decides when a step runs, and whether it is tried again. The steps do the work, and may be in another
process than the flow. So this module imports neither Prefect nor the library, and a step answers with plain values.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

STEPS: ContextVar[Any] = ContextVar("steps")
"""The steps of the flow that is running. They are no parameter, since Prefect would try to store them."""


@contextmanager
def done_by(steps: object) -> Iterator[None]:
    token = STEPS.set(steps)
    try:
        yield
    finally:
        STEPS.reset(token)


@dataclass(frozen=True)
class StartSignal:
    """A command's word to the flow's process that its input is sound."""

    parameters: dict[str, object]
    log: Path
    server_log: Path
    server_socket: int | None
    """The listening socket of a temporary server, where one is needed."""


@dataclass(frozen=True)
class DecisionSummary:
    """A recorded decision, as Prefect shows it."""

    candidate: str
    verdict: str
    summary: str
    """In Markdown."""
    warnings: list[str]


class GateSteps(Protocol):
    def stages(self) -> list[str]:
        """Return the stages of dvc.yaml, each after its inputs."""

    def reproduce(self, stage: str) -> None:
        """Bring one stage up to date."""

    def notes(self) -> list[str]:
        """Return what the last stage printed, whether or not it failed."""

    def record(self) -> DecisionSummary:
        """Sign and keep the decision."""


class IncidentSteps(Protocol):
    def group(self) -> list[str]:
        """Take in what is new, and return a label for each group of alike incidents that needs a scenario."""

    def reproduce(self, group: int) -> list[str]:
        """Search for the faults behind one group, and return a sentence for each finding."""
