"""What `simgate compare` does."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from simgate.commands.layout import table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.terminal import episode_bar
from simgate.system.text import count, percent, printable, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.report.comparison import MeasureDifference


def compare(
    workspace: WorkspaceFolder,
    first: str,
    second: str,
    *,
    scenarios: list[str] | None = None,
    episodes: Annotated[int, Interval(ge=1, le=1_000_000)] = 50,
    engine: str | None = None,
) -> CommandOutput:
    """Run two checkpoints on the same seeds, and compare their success, violations and metrics."""
    import polars as pl

    from simgate.evidence.standing import current_suite, find_entries
    from simgate.gate.rates import with_violations
    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints
    from simgate.report.comparison import FAMILY, differences_in
    from simgate.rollout.runner import EpisodeRequest, roll_out
    from simgate.rollout.runtime import find_runtimes
    from simgate.tasks.registry import tasks_of

    settings = workspace.settings
    checkpoints = read_checkpoints(workspace)
    a = find_checkpoint(first, checkpoints)
    b = find_checkpoint(second, checkpoints)
    if a.sha256 == b.sha256:
        raise InputError(f"{a.name} and {b.name} are the same checkpoint.")
    tasks = [task for task in a.tasks if task in b.tasks and tasks_of(workspace)[task].kind != "imported"]
    if not tasks:
        raise InputError(f"{a.name} and {b.name} share no task that simgate runs.")
    a.check_fits(workspace)
    b.check_fits(workspace)
    suite = current_suite(workspace, tasks)
    entries = find_entries(suite, tasks, scenarios) if scenarios else [e for task in tasks for e in suite.of_task(task)]
    if not entries:
        raise InputError(f"The task {some(tasks)} has no scenario yet. Write one in {workspace.scenarios}.")

    differences: list[MeasureDifference] = []
    errors: list[str] = []
    for task, runtime in find_runtimes(workspace, sorted({entry.scenario.task for entry in entries}), engine).items():
        of_task = [entry for entry in entries if entry.scenario.task == task]
        orders = [
            EpisodeRequest(side.on(task), entry.scenario, FAMILY, episodes) for entry in of_task for side in (a, b)
        ]
        with episode_bar(runtime.engine) as on_progress:
            done = roll_out(workspace, orders, runtime, settings.rollout, on_progress).episodes
        done = with_violations(done, settings.gate)
        errors += done.select(pl.coalesce("error", "crash")).to_series().drop_nulls().to_list()
        for entry in of_task:
            of_a, of_b = (done.filter(scenario=entry.scenario.id, checkpoint_sha256=side.sha256) for side in (a, b))
            differences += differences_in(
                entry, tasks_of(workspace)[task].spec.all_metrics, of_a, of_b, settings.gate.confidence
            )
    if not any(difference.episodes for difference in differences):
        raise InputError(f"No episode ran to its end for both checkpoints: {errors[0]}")

    names = {"a": a.name, "b": b.name, None: ""}
    headers = ("scenario", "measure", a.name, b.name, f"{percent(settings.gate.confidence)} interval", "better")
    lines = table(headers, [(*_cells(difference), names[difference.winner]) for difference in differences])
    lines.append(f"Each interval is of {b.name} less {a.name}, over {count(episodes, 'shared seed')}.")
    if errors:
        lines.append(printable(f"{count(len(errors), 'episode')} ended in an error or a crash (first: {errors[0]})."))
    listed = [asdict(difference) | {"winner": difference.winner} for difference in differences]
    return CommandOutput(
        {"a": a.name, "b": b.name, "errors": len(errors), "differences": listed},
        lines,
        table=lambda: pl.DataFrame(listed, infer_schema_length=None),
    )


def _cells(difference: "MeasureDifference") -> tuple[str, ...]:
    def figure(value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{value:{sign}.3g}" if abs(value) < 1000 else f"{value:{sign},.0f}"

    measure = f"{difference.measure} ({difference.unit})" if difference.unit else difference.measure
    interval = "" if difference.lower is None else f"{figure(difference.lower, '+')} to {figure(difference.upper, '+')}"
    return difference.scenario, measure, figure(difference.a), figure(difference.b), interval
