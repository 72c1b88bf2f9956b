"""Add to each check on a scenario's success where the candidate's episodes failed."""

from collections.abc import Iterable, Iterator

import polars as pl

from simgate.gate.checks.check import Check
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.breakdown import break_down_failures
from simgate.scenarios.draws import GATE
from simgate.tasks.spec import TaskSpec


def with_failure_breakdowns(
    checks: Iterable[Check], task: TaskSpec, candidate: Checkpoint, episodes: pl.DataFrame
) -> Iterator[Check]:
    """Yield the checks of one task. Only their reasons change, and only if the task has stages or modes of its own."""
    breakdowns = {}
    if task.stages or task.failure_modes or task.flagged_modes:
        breakdowns = break_down_failures(episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256), task)
    for check in checks:
        if check.kind == "success" and check.scenario in breakdowns:
            check = check.model_copy(update={"reason": f"{check.reason} It had {breakdowns[check.scenario]}."})
        yield check
