"""The checkpoints that take part in one run: the candidate, its baseline and the rest, task by task."""

from collections.abc import Iterable

from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.storage import Record, RecordPart


class Lineup(RecordPart):
    """The checkpoints that do one task, each with that task selected."""

    candidate: Checkpoint
    baseline: Checkpoint | None
    by_alias: bool = False
    """Whether the baseline is the checkpoint with MLflow's alias `production`."""
    lost_baseline: str | None = None
    """The checkpoint that had that alias in an earlier decision, if none has it any more."""
    revoked: str | None = None
    """Who withdrew the candidate's approval, and why."""
    override: str | None = None
    """How the checkpoint in production got there, if that was against its verdict."""
    checkpoints: tuple[Checkpoint, ...]

    @property
    def task(self) -> str:
        """The name of the task."""
        return self.candidate.task

    @property
    def distinct_baseline(self) -> Checkpoint | None:
        """The baseline to compare with. Unlike `baseline`, it is None if the candidate is its own baseline."""
        if self.baseline and self.baseline.sha256 != self.candidate.sha256:
            return self.baseline
        return None

    def distinct(self) -> list[Checkpoint]:
        """Return one checkpoint for each id, with the candidate and the baseline first."""
        by_id: dict[str, Checkpoint] = {}
        for checkpoint in (self.candidate, self.baseline, *self.checkpoints):
            if checkpoint:
                by_id.setdefault(checkpoint.sha256, checkpoint)
        return list(by_id.values())


class Lineups(Record):
    """The lineups of all the candidate's tasks, as stored in `lineup.json`."""

    tasks: tuple[Lineup, ...]
    """A lineup for each of the candidate's tasks."""
    checkpoints: tuple[Checkpoint, ...]
    """All of the workspace's checkpoints, whatever their tasks."""

    @property
    def candidate(self) -> Checkpoint:
        """The candidate, with its first task selected."""
        return self.tasks[0].candidate

    @property
    def baseline(self) -> Checkpoint | None:
        """The baseline of the first task that has one."""
        return next((lineup.baseline for lineup in self.tasks if lineup.baseline), None)


def checkpoints_for_task(task: str, checkpoints: Iterable[Checkpoint]) -> tuple[Checkpoint, ...]:
    """Return the checkpoints that do this task, each with it selected."""
    return tuple(checkpoint.for_task(task) for checkpoint in checkpoints if task in checkpoint.tasks)
