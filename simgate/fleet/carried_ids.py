"""Carry a checkpoint's trials over to its new id when the id changes only because its manifest gained tasks."""

from collections.abc import Collection, Iterator
from itertools import combinations

import polars as pl

from simgate.policies.checkpoints import Checkpoint
from simgate.policies.identity import checkpoint_id

_MAX_TASKS_FOR_ALL_SUBSETS = 12


def has_only_gained_tasks(checkpoint: Checkpoint, earlier_sha256: str, earlier_tasks: Collection[str] | None) -> bool:
    """Return whether `earlier_sha256` is the id that this checkpoint, otherwise unchanged, had with fewer tasks.

    The first release did not record a name's tasks. Without `earlier_tasks`, subsets of the present ones are tried.
    """
    manifests = {task: checkpoint.for_task(task).manifest for task in checkpoint.tasks}
    subsets = [earlier_tasks] if earlier_tasks else _proper_subsets(checkpoint.tasks)
    for tasks in subsets:
        if set(tasks) < manifests.keys():
            earlier_manifests = [manifests[task] for task in sorted(tasks)]
            if checkpoint_id(checkpoint.content_sha256, earlier_manifests) == earlier_sha256:
                return True
    return False


def with_carried_ids(trials: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """Give each trial its checkpoint's present id, and put the id that this replaces in `recorded_sha256`.

    `names` is the table NAMES.
    """
    present_ids = _present_ids(names)
    sha256 = pl.col("checkpoint_sha256")
    return trials.with_columns(
        sha256.replace(present_ids),
        recorded_sha256=pl.when(sha256.is_in(list(present_ids))).then(sha256),
    )


def _proper_subsets(tasks: list[str]) -> Iterator[Collection[str]]:
    """Yield every smaller set of tasks. If there are too many, yield only single tasks and all tasks but one."""
    sizes = range(1, len(tasks)) if len(tasks) <= _MAX_TASKS_FOR_ALL_SUBSETS else (1, len(tasks) - 1)
    for size in sizes:
        yield from combinations(tasks, size)


def _present_ids(names: pl.DataFrame) -> dict[str, str]:
    """Map each earlier id that no name has any more to the id that extends it."""
    id_by_name = dict(names.select("name", "checkpoint_sha256").iter_rows())
    previous_id = dict(names.drop_nulls("extends").select("checkpoint_sha256", "extends").iter_rows())
    present_ids: dict[str, str] = {}
    for sha256 in id_by_name.values():
        earlier = previous_id.get(sha256)
        while earlier and earlier not in id_by_name.values():
            present_ids.setdefault(earlier, sha256)
            earlier = previous_id.get(earlier)
    return present_ids
