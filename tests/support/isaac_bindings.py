"""Load a registered Isaac Lab task's configuration through a binding, without building its scene."""

from simgate.tasks.binding import IsaacLabBinding
from simgate.tasks.source import TaskSource

SLOTS = 96
"""More environments than any stock play mode leaves, but for one that raises their number."""


def load_gated(task_id, **keys):
    """Return the `GatedConfig` of a binding with this id and these further keys."""
    from simgate.isaac_tasks.configuration.gated import load_config  # noqa: TID251

    written = {"kind": "isaaclab", "id": task_id, "success": "alive", "violation": "none"} | keys
    binding = IsaacLabBinding.model_validate(written).model_dump(mode="json")
    return load_config(TaskSource("task", kind="isaaclab", folder="/tasks/task", binding=binding), SLOTS)


def changes_of(gated):
    """Return the trained and the gated value of each change, by its path."""
    return {change.path: (change.trained, change.gated) for change in gated.log.changes()}
