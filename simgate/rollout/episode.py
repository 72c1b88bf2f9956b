"""An episode: one checkpoint's attempt at a task, under one draw of a scenario."""

from dataclasses import dataclass

from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint


@dataclass(frozen=True)
class Episode:
    """An episode to run. With the task's runtime, these two decide all that happens in it."""

    checkpoint: Checkpoint
    draw: Draw
