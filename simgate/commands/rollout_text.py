"""Lay out what `simgate rollout` found in each scenario."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import table
from simgate.system.text import percent, printable

if TYPE_CHECKING:
    from simgate.gate.rates import MonitorSummary, Rate
    from simgate.rollout.breakdown import FailureBreakdown

_MOST_TASKS_LISTED = 5
"""A scenario that applies to more tasks than this becomes a column in a table of tasks."""
_MOST_COLUMNS = 5


@dataclass(frozen=True)
class ScenarioSummary:
    """How the episodes of one scenario came out."""

    id: str
    shared_id: str
    task: str
    success: "Rate"
    violations: "Rate"
    metric_means: dict[str, float | None]
    keys_to_replay: list[str]
    failures: "FailureBreakdown | None"

    def to_json(self, monitors: "MonitorSummary | None") -> dict[str, Any]:
        return {
            "id": self.id,
            "task": self.task,
            "success": self.success.model_dump(),
            "violations": self.violations.model_dump(),
            "metrics": self.metric_means,
            "failures": None if self.failures is None else vars(self.failures),
            "to_replay": self.keys_to_replay,
            "surroundings": None if monitors is None else monitors.model_dump(),
        }


def scenario_lines(
    summaries: Sequence[ScenarioSummary], monitors: "Mapping[str, MonitorSummary]", confidence: float
) -> list[str]:
    """Return the tables of rates and metrics, and what the monitors saw."""
    task_counts = Counter(summary.shared_id for summary in summaries)
    columns = [shared_id for shared_id, task_count in task_counts.items() if task_count > _MOST_TASKS_LISTED]
    lines = []
    for first in range(0, len(columns), _MOST_COLUMNS):
        lines += [*_task_table(summaries, columns[first : first + _MOST_COLUMNS]), ""]
    if columns:
        lines.append(
            "The table counts successes. For a task's bounds, failures and metrics, add --task NAME or --json."
        )

    listed = [summary for summary in summaries if summary.shared_id not in columns]
    if listed:
        lines += _rate_lines(listed, confidence)
        lines += _metric_lines(listed)
        lines += [printable(f"In {summary.id}, {summary.failures}.") for summary in listed if summary.failures]
        lines += [f"In {summary.id}: {monitors[summary.id]}." for summary in listed if summary.id in monitors]
    return lines


def _task_table(summaries: Sequence[ScenarioSummary], columns: Sequence[str]) -> list[str]:
    """Return a row for each task, with its successes in each of these scenarios of many tasks, and a row of totals."""
    shown = [summary for summary in summaries if summary.shared_id in columns]
    by_task = defaultdict(list)
    for summary in shown:
        by_task[summary.task].append(summary)

    rows = []
    for task, of_task in sorted(by_task.items()):
        keys = [key for summary in of_task for key in summary.keys_to_replay]
        rows.append([task, *_counts(of_task, columns), keys[0] if keys else ""])
    rows.append(["all tasks", *_counts(shown, columns), ""])
    return table(["task", *columns, "violations", "one to replay"], rows)


def _counts(summaries: Sequence[ScenarioSummary], columns: Sequence[str]) -> list[str]:
    """Return the successes in each column, and then the violations in them all."""
    cells = []
    for column in columns:
        rates = [summary.success for summary in summaries if summary.shared_id == column]
        successes = sum(rate.events for rate in rates)
        cells.append(f"{successes:,} of {sum(rate.finished for rate in rates):,}" if rates else "")
    return [*cells, f"{sum(summary.violations.events for summary in summaries):,}"]


def _rate_lines(summaries: list[ScenarioSummary], confidence: float) -> list[str]:
    rows = []
    for summary in summaries:
        bounds = f"{percent(summary.success.lower)} to {percent(summary.success.upper)}"
        key_to_replay = summary.keys_to_replay[0] if summary.keys_to_replay else ""
        rows.append((summary.id, summary.success, bounds, summary.violations.events, key_to_replay))
    return table(("scenario", "successes", f"{percent(confidence)} bounds", "violations", "one to replay"), rows)


def _metric_lines(summaries: list[ScenarioSummary]) -> list[str]:
    metrics = list(dict.fromkeys(name for summary in summaries for name in summary.metric_means))
    if not metrics:
        return []
    rows = []
    for summary in summaries:
        if summary.metric_means:
            means = [summary.metric_means.get(name) for name in metrics]
            cells = ["" if mean is None else f"{mean:.4g}" for mean in means]
            rows.append([summary.id, *cells])
    return ["", *table(["mean in", *metrics], rows)]
