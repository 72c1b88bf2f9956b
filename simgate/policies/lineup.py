"""The checkpoints that take part in one run: the candidate, its baseline and the rest, task by task."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar, Self

from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.formats import unchanged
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
    """The lineups of all the candidate's tasks, as stored in `lineup.json`.

    In the file, a lineup's copy of one of `checkpoints` has only its own task's manifest. With all of them, the file
    would grow with the square of the number of tasks.
    """

    format: int = 2
    migrations: ClassVar = {1: unchanged}

    tasks: tuple[Lineup, ...]
    """A lineup for each of the candidate's tasks."""
    checkpoints: tuple[Checkpoint, ...]
    """All of the workspace's checkpoints, whatever their tasks."""

    def write(self, path: Path) -> None:
        def with_one_manifest(checkpoint: Checkpoint, _whole: Checkpoint) -> Checkpoint:
            return checkpoint.model_copy(update={"manifests": (checkpoint.manifest,)})

        Record.write(self._with_copies_changed(with_one_manifest), path)

    @classmethod
    def read(cls, path: Path) -> Self:
        return super().read(path)._with_copies_changed(lambda checkpoint, whole: whole.for_task(checkpoint.task))

    def _with_copies_changed(self, change: Callable[[Checkpoint, Checkpoint], Checkpoint]) -> Self:
        """Replace each checkpoint in a lineup that is among `checkpoints`, by what `change` makes of the two."""
        by_identity = {(whole.name, whole.folder, whole.sha256): whole for whole in self.checkpoints}

        def changed(checkpoint: Checkpoint) -> Checkpoint:
            whole = by_identity.get((checkpoint.name, checkpoint.folder, checkpoint.sha256))
            return change(checkpoint, whole) if whole else checkpoint

        lineups = []
        for lineup in self.tasks:
            copies = {
                "candidate": changed(lineup.candidate),
                "baseline": changed(lineup.baseline) if lineup.baseline else None,
                "checkpoints": tuple(map(changed, lineup.checkpoints)),
            }
            lineups.append(lineup.model_copy(update=copies))
        return self.model_copy(update={"tasks": tuple(lineups)})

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
