"""Have a worker time simgate's episode loop on a registered task against Isaac Lab's own `env.step`."""

from dataclasses import dataclass

from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import shard_policy
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.runner import rollout_recording
from simgate.rollout.runtime import Runtime
from simgate.system import interpreter
from simgate.tasks.registry import tasks_of
from simgate.workers.shard import Shard
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class Speed:
    """What `isaac_tasks.timing` measures. A step is one control tick of one environment."""

    device: str
    physics: str
    """The class of Isaac Lab's physics back end."""
    batch: int
    steps_per_s: float
    """The steps of episodes in a second of the whole loop: resets, policy, faults, monitors and trajectories."""
    bare_steps_per_s: float
    idle_share: float
    """The share of the loop's steps that went to slots with no running episode. They are not in `steps_per_s`."""

    @property
    def share(self) -> float:
        """simgate's speed as a share of the bare one."""
        return self.steps_per_s / self.bare_steps_per_s


def measure_speed(workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime, batch: int) -> Speed:
    """Time `batch` episodes of the checkpoint, with no fault, as a rollout in this workspace would run them."""
    task = tasks_of(workspace)[checkpoint.task]
    shard = Shard(
        task=task.source,
        builds=task.spec.builds,
        engine=runtime.engine,
        batch_size=batch,
        policies=[shard_policy(checkpoint, workspace)],
        episodes=[QueuedEpisode(seed, 0, Draw(seed)) for seed in range(batch)],
        cell=runtime.cell_rules,
        recording=rollout_recording(workspace, workspace.settings.rollout),
    )
    return Speed(**interpreter.ask(task.python, "simgate.isaac_tasks.timing", shard, workspace.log("doctor")))
