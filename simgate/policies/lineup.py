"""The checkpoints of one run."""

from collections.abc import Iterable

from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.storage import Record, RecordPart


class Lineup(RecordPart):
    """Those that do one task, each turned to it."""

    candidate: Checkpoint
    baseline: Checkpoint | None
    by_alias: bool = False
    """Whether the baseline is the one with MLflow's alias `production`."""
    lost_baseline: str | None = None
    """The one that had that alias in an earlier decision, where none has it now."""
    revoked: str | None = None
    """Who withdrew the candidate's approval, and why."""
    override: str | None = None
    """Where the checkpoint in production got there against its verdict: how."""
    checkpoints: tuple[Checkpoint, ...]

    @property
    def task(self) -> str:
        return self.candidate.task

    @property
    def rival(self) -> Checkpoint | None:
        """The baseline, unless it is the candidate itself."""
        return self.baseline if self.baseline and self.baseline.sha256 != self.candidate.sha256 else None

    def distinct(self) -> list[Checkpoint]:
        """One for each content, the candidate and the baseline first."""
        by_hash: dict[str, Checkpoint] = {}
        for checkpoint in (self.candidate, self.baseline or self.candidate, *self.checkpoints):
            by_hash.setdefault(checkpoint.sha256, checkpoint)
        return list(by_hash.values())


class Lineups(Record):
    tasks: tuple[Lineup, ...]
    """One for each of the candidate's."""
    checkpoints: tuple[Checkpoint, ...]
    """All of the workspace's."""

    @property
    def candidate(self) -> Checkpoint:
        return self.tasks[0].candidate

    @property
    def baseline(self) -> Checkpoint | None:
        """The first task's that has one."""
        return next((lineup.baseline for lineup in self.tasks if lineup.baseline), None)


def doing(task: str, checkpoints: Iterable[Checkpoint]) -> tuple[Checkpoint, ...]:
    return tuple(checkpoint.on(task) for checkpoint in checkpoints if task in checkpoint.tasks)
