"""Drop the rows of counts that stand for all tasks, conditions or checkpoints of a table, and so repeat its others."""

from collections.abc import Sequence
from typing import Any

from simgate.system.text import slug

_Row = dict[str, Any]

_LABELS = ("task", "stratum", "checkpoint")
_MEANS_ALL = {"all", "all-tasks", "all-conditions", "all-policies", "all-models", "combined", "pooled", "aggregate"}


def without_subtotals(rows: Sequence[_Row]) -> list[_Row]:
    """Return the rows, less each that is labelled `all` and whose counts are the sum of those that it stands for.

    Each row has `successes` and `trials`. One that sums nothing stays, since a task may be called that.
    """
    labels_of_all = [_labels_that_mean_all(row) if row["trials"] > 1 else [] for row in rows]
    parts = [row for row, labels in zip(rows, labels_of_all, strict=True) if not labels]
    return [
        row for row, labels in zip(rows, labels_of_all, strict=True) if not labels or not _is_sum(row, labels, parts)
    ]


def _labels_that_mean_all(row: _Row) -> list[str]:
    return [name for name in _LABELS if slug(row[name] or "") in _MEANS_ALL]


def _is_sum(total: _Row, summed_over: Sequence[str], parts: Sequence[_Row]) -> bool:
    shared = [name for name in _LABELS if name not in summed_over]
    members = [part for part in parts if all(part[name] == total[name] for name in shared)]
    return all(sum(part[name] or 0 for part in members) == total[name] for name in ("successes", "trials"))
