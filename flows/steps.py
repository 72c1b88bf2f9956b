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
def using_steps(steps: object) -> Iterator[None]:
    """Have the flows that run inside this block use these steps."""
    token = STEPS.set(steps)
    try:
        yield
    finally:
        STEPS.reset(token)


@dataclass(frozen=True)
class StartSignal:
    """What a command sends to the flow's process once it has checked its input."""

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
    """The summary for a pull request, in Markdown."""
    warnings: list[str]


class GateSteps(Protocol):
    """The work that the gate flow schedules."""

    def stages(self) -> list[str]:
        """Return the stages of dvc.yaml, each after its inputs."""

    def reproduce(self, stage: str) -> None:
        """Bring one stage up to date."""

    def notes(self) -> list[str]:
        """Return what the last stage printed, whether or not it failed."""

    def record(self) -> DecisionSummary:
        """Sign and store the decision."""


class IncidentSteps(Protocol):
    """The work that the incident flow schedules."""

    def group(self) -> list[str]:
        """Ingest what is new, and return a label for each group of alike incidents that needs a scenario."""

    def reproduce(self, group: int) -> list[str]:
        """Search for the faults behind one group, and return a sentence for each finding."""
