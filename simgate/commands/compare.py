"""`simgate compare`: run two checkpoints on the same seeds, and show how they differ."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from simgate.commands.layout import table
from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.terminal import episode_bar
from simgate.system.text import count, percent, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.report.comparison import MeasureDifference
    from simgate.scenarios.suite import SuiteEntry


def compare(
    workspace: WorkspaceFolder,
    first: str,
    second: str,
    *,
    scenarios: list[str] | None = None,
    episodes: Annotated[int, Range(1, 1_000_000)] = 50,
    engine: str | None = None,
) -> CommandOutput:
    """Run two checkpoints on the same seeds, and compare their success, violations and metrics.

    Args:
        first: Checkpoint A, such as the baseline.
        second: Checkpoint B, to compare with A.
        scenarios: The scenarios to run. Default: all that both can run.
        episodes: Episodes for each checkpoint in each scenario.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.

    Returns:
        A table with one row for each task, scenario and measure. `lower` and `upper` bound B minus A.
    """
    import polars as pl

    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints

    confidence = workspace.settings.gate.confidence
    checkpoints = read_checkpoints(workspace)
    a = find_checkpoint(first, checkpoints)
    b = find_checkpoint(second, checkpoints)
    if a.sha256 == b.sha256:
        raise InputError(f"{a.name} and {b.name} are the same checkpoint.")
    entries = _shared_scenarios(workspace, a, b, scenarios)
    differences, errors = _measure_differences(workspace, a, b, entries, episodes, engine)
    if not any(difference.episodes for difference in differences):
        raise InputError(f"No episode ran to its end for both checkpoints: {errors[0]}")

    winner_names = {"a": a.name, "b": b.name, None: ""}
    headers = ("scenario", "measure", a.name, b.name, f"{percent(confidence)} interval", "better")
    lines = table(headers, [_table_row(difference, winner_names[difference.winner]) for difference in differences])
    lines.append(f"Each interval is for {b.name} minus {a.name}, over {count(episodes, 'shared seed')}.")
    if errors:
        lines.append(printable(f"{count(len(errors), 'episode')} ended in an error or a crash (first: {errors[0]})."))
    rows = [asdict(difference) | {"winner": difference.winner} for difference in differences]
    document = {"a": a.name, "b": b.name, "errors": len(errors), "differences": rows}
    return CommandOutput(document, lines, table=lambda: pl.DataFrame(rows, infer_schema_length=None))


def _shared_scenarios(
    workspace: WorkspaceFolder, a: "Checkpoint", b: "Checkpoint", names: list[str] | None
) -> "list[SuiteEntry]":
    """Return the named scenarios, or else all those of the tasks that both checkpoints can run."""
    from simgate.evidence.current import current_suite, find_entries
    from simgate.tasks.registry import tasks_of

    tasks = [task for task in a.tasks if task in b.tasks and tasks_of(workspace)[task].kind != "imported"]
    if not tasks:
        raise InputError(f"{a.name} and {b.name} share no task that simgate runs.")
    a.check_fits(workspace)
    b.check_fits(workspace)
    suite = current_suite(workspace, tasks, with_search_proposals=bool(names))
    all_entries = [entry for task in tasks for entry in suite.of_task(task)]
    entries = find_entries(suite, tasks, names) if names else all_entries
    if not entries:
        raise InputError(f"The task {short_list(tasks)} has no scenario yet. Write one in {workspace.scenarios}.")
    return entries


def _measure_differences(
    workspace: WorkspaceFolder,
    a: "Checkpoint",
    b: "Checkpoint",
    entries: "list[SuiteEntry]",
    episode_count: int,
    engine: str | None,
) -> "tuple[list[MeasureDifference], list[str]]":
    """Run both checkpoints. Return their differences, and the message of each episode that did not finish."""
    import polars as pl

    from simgate.gate.rates import with_violations
    from simgate.report.comparison import SEED_FAMILY, paired_differences
    from simgate.rollout.runner import EpisodeRequest, roll_out
    from simgate.rollout.runtime import find_runtimes
    from simgate.tasks.registry import tasks_of
    from simgate.workers.pool import shared_workers

    settings = workspace.settings
    tasks = sorted({entry.scenario.task for entry in entries})
    differences: list[MeasureDifference] = []
    errors: list[str] = []
    with shared_workers():
        for task, runtime in find_runtimes(workspace, tasks, engine).items():
            task_entries = [entry for entry in entries if entry.scenario.task == task]
            requests = [
                EpisodeRequest(checkpoint.for_task(task), entry.scenario, SEED_FAMILY, episode_count)
                for entry in task_entries
                for checkpoint in (a, b)
            ]
            with episode_bar(runtime.engine) as on_progress:
                episodes = roll_out(workspace, requests, runtime, settings.rollout, on_progress).episodes
            episodes = with_violations(episodes, settings.gate)
            errors += episodes.select(pl.coalesce("error", "crash")).to_series().drop_nulls().to_list()

            metrics = tasks_of(workspace)[task].spec.all_metrics
            for entry in task_entries:
                episodes_a = episodes.filter(scenario=entry.scenario.id, checkpoint_sha256=a.sha256)
                episodes_b = episodes.filter(scenario=entry.scenario.id, checkpoint_sha256=b.sha256)
                differences += paired_differences(entry, metrics, episodes_a, episodes_b, settings.gate.confidence)
    return differences, errors


def _table_row(difference: "MeasureDifference", winner: str) -> tuple[str, ...]:
    measure = f"{difference.measure} ({difference.unit})" if difference.unit else difference.measure
    interval = ""
    if difference.lower is not None:
        interval = f"{_format_number(difference.lower, sign='+')} to {_format_number(difference.upper, sign='+')}"
    return difference.scenario, measure, _format_number(difference.a), _format_number(difference.b), interval, winner


def _format_number(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    if abs(value) < 1000:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.0f}"
