"""When tasks are added to a checkpoint's manifest its id changes, and its trials go with it to the new one."""

from collections.abc import Collection, Iterator
from itertools import combinations

import polars as pl

from simgate.policies.checkpoints import Checkpoint
from simgate.policies.identity import checkpoint_id

_MOST_TASKS_TRIED = 12


def has_only_gained_tasks(checkpoint: Checkpoint, earlier_sha256: str, earlier_tasks: Collection[str] | None) -> bool:
    """Say whether that was its id when it had some of its tasks, with the very same files and keys.

    The first release did not record a name's tasks, so then each choice of them is tried.
    """
    by_task = {task: checkpoint.on(task).manifest for task in checkpoint.tasks}
    choices = [earlier_tasks] if earlier_tasks else _fewer_than(checkpoint.tasks)
    return any(
        checkpoint_id(checkpoint.content_sha256, [by_task[task] for task in sorted(tasks)]) == earlier_sha256
        for tasks in choices
        if set(tasks) < by_task.keys()
    )


def _fewer_than(tasks: list[str]) -> Iterator[Collection[str]]:
    sizes = range(1, len(tasks)) if len(tasks) <= _MOST_TASKS_TRIED else (1, len(tasks) - 1)
    return (choice for size in sizes for choice in combinations(tasks, size))


def carried_ids(names: pl.DataFrame) -> dict[str, str]:
    """Return the present id of each earlier one that no name stands for any more. `names` is the table NAMES."""
    present = dict(names.select("name", "checkpoint_sha256").iter_rows())
    extends = dict(names.drop_nulls("extends").select("checkpoint_sha256", "extends").iter_rows())
    carried: dict[str, str] = {}
    for sha256 in present.values():
        earlier = extends.get(sha256)
        while earlier and earlier not in present.values():
            carried.setdefault(earlier, sha256)
            earlier = extends.get(earlier)
    return carried


def with_carried_ids(trials: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    carried = carried_ids(names)
    sha256 = pl.col("checkpoint_sha256")
    return trials.with_columns(
        sha256.replace(carried), recorded_sha256=pl.when(sha256.is_in(list(carried))).then(sha256)
    )
