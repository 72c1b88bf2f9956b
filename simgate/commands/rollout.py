"""What `simgate rollout` does."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from simgate.commands.layout import table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.system.terminal import episode_bar, note
from simgate.system.text import count, percent, printable, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

    from simgate.policies.checkpoints import Checkpoint
    from simgate.scenarios.suite import SuiteEntry
    from simgate.tasks.spec import TaskSpec


def rollout(
    workspace: WorkspaceFolder,
    *,
    checkpoint: str | None = None,
    scenarios: list[str] | None = None,
    episodes: Annotated[int, Interval(ge=1, le=1_000_000)] | None = None,
    engine: str | None = None,
    workers: Annotated[int, Interval(ge=1, le=1024)] | None = None,
    batch: Annotated[int, Interval(ge=1, le=65536)] | None = None,
    no_cache: bool = False,
    out: Path | None = None,
) -> CommandOutput:
    """Run episodes alone, with no verdict."""
    import polars as pl

    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.standing import current_suite, find_entries
    from simgate.gate.outcomes import NO_MARKS, OutcomeCounts, gate_rates
    from simgate.gate.rates import surroundings, watchlist, with_violations
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.rollout.flat_table import check_table_path, flat_table, write_table
    from simgate.rollout.runner import EpisodeRequest, Rollout, roll_out
    from simgate.rollout.runtime import find_runtimes
    from simgate.rollout.table import EPISODES, digest
    from simgate.tasks.registry import tasks_of

    if out:
        check_table_path(out)
    gate, settings = workspace.settings.gate, workspace.settings.rollout
    settings = settings.model_copy(update={"workers": workers or settings.workers, "batch": batch or settings.batch})
    chosen = choose_candidate(workspace, checkpoint, read_checkpoints(workspace))
    chosen.check_fits(workspace)
    suite = current_suite(workspace, chosen.tasks)
    everything = [entry for entry in suite.entries if entry.scenario.task in chosen.tasks]
    if not (picked := find_entries(suite, chosen.tasks, scenarios) if scenarios else everything):
        raise InputError(f"The task {some(chosen.tasks)} has no scenario yet. Write one in {workspace.scenarios}.")
    orders = [
        EpisodeRequest(chosen.on(one.scenario.task), one.scenario, chosen.sha256, episodes or one.episodes)
        for one in picked
    ]
    for order in orders:
        spec = tasks_of(workspace)[order.scenario.task].spec
        if idle := order.scenario.idle_faults(spec, order.checkpoint.manifest.takes):
            note(f"In {order.scenario.id}, {some(idle)} reaches nothing that {chosen.name} uses.")
        for caution in order.scenario.lighter_bodies(spec):
            note(caution)
    runtimes, started, parts = (
        find_runtimes(workspace, sorted({one.scenario.task for one in picked}), engine),
        time.monotonic(),
        [],
    )
    for task, runtime in runtimes.items():
        of_task = [order for order in orders if order.scenario.task == task]
        with episode_bar(runtime.engine) as on_progress:
            parts.append(roll_out(workspace, of_task, runtime, settings, on_progress, use_store=not no_cache))
    done = Rollout(pl.concat(part.episodes for part in parts), sum(part.ran for part in parts))
    wall_s, judged = time.monotonic() - started, with_violations(done.episodes, gate)
    engines = ", ".join({one.engine: None for one in runtimes.values()})
    found, wrong, around = (
        gate_rates(judged, gate.confidence),
        watchlist(judged.drop_nulls("faults")),
        surroundings(judged),
    )
    EPISODES.write(done.episodes, workspace.last_rollout)
    specs = {task: tasks_of(workspace)[task].spec for task in runtimes}
    if out:
        write_table(flat_table(judged, specs), out)
    means = {entry.scenario.id: _metric_means(done.episodes, entry, specs[entry.scenario.task]) for entry in picked}
    rates = {
        order.scenario.id: found.get(order.scenario.id) or OutcomeCounts.of(NO_MARKS).rates(gate.confidence)
        for order in orders
    }
    unfinished = done.episodes.select(error=pl.coalesce("error", "crash")).drop_nulls()
    errors = dict(unfinished.group_by("error").len().sort("len", "error", descending=True).head(5).iter_rows())
    skipped = {} if scenarios else _skipped(workspace, chosen)
    document = {
        "checkpoint": chosen.name,
        "engine": engines,
        "repeats": max(runtime.repeats_with(chosen) for runtime in runtimes.values()),
        "episodes": len(done.episodes),
        "ran": done.ran,
        "successes": int(done.episodes["success"].sum()),
        "errors": len(unfinished),
        "crashes": done.episodes["crash"].count(),
        "skipped": [{"id": name, "reason": reason} for name, reason in skipped.items()],
        "commonest_errors": errors,
        "digest": digest(done.episodes),
        "wall_s": wall_s,
        "out": out and str(out),
        "scenarios": [
            {
                "id": name,
                "success": a.model_dump(),
                "violations": b.model_dump(),
                "metrics": means[name],
                "to_replay": wrong.get(name, []),
                "surroundings": around[name].model_dump() if name in around else None,
            }
            for name, (a, b) in rates.items()
        ],
    }
    rows = [
        (name, a, f"{percent(a.lower)} to {percent(a.upper)}", b.events, *wrong.get(name, [""])[:1])
        for name, (a, b) in rates.items()
    ]
    lines = [
        *table(("scenario", "successes", f"{percent(gate.confidence)} bounds", "violations", "one to replay"), rows),
        *(
            f"The episodes of {task} were imported, and cannot be replayed."
            for task, one in runtimes.items()
            if one.engine == "imported"
        ),
        *_metric_lines(means),
        *(f"In {name}: {found}." for name, found in around.items()),
        *(printable(f"{count(number, 'error')}: {error}") for error, number in errors.items()),
        *(printable(f"Skipped {name}: {reason}.") for name, reason in skipped.items()),
        f"{chosen.name} on {engines}: {count(len(done.episodes), 'episode')}, "
        f"{done.ran:,} of them run in {wall_s:.1f} s",
        f"Digest: {document['digest']}",
        *([printable(f"Episodes: {out}")] if out else []),
    ]
    answer = CommandOutput(document, lines, table=lambda: flat_table(judged, specs))
    if 0 < len(unfinished) == len(done.episodes):
        is_ours = unfinished["error"].str.starts_with("its worker").all()
        status = SimgateError.exit_status if is_ours else InputError.exit_status
        return replace(answer, exit_status=status, errors=["no episode ran to its end."])
    return answer


def _metric_means(episodes: "pl.DataFrame", entry: "SuiteEntry", task: "TaskSpec") -> dict[str, float | None]:
    """Return the mean of each metric that the task declares, over one scenario's episodes."""
    from simgate.rollout.table import metric_column

    of_scenario = episodes.filter(scenario=entry.scenario.id)
    return {name: of_scenario.select(metric_column(name, entry.time_limit_s).mean()).item() for name in task.metrics}


def _metric_lines(means: dict[str, dict[str, float | None]]) -> list[str]:
    names = list(dict.fromkeys(name for of_scenario in means.values() for name in of_scenario))
    rows = [
        (scenario, *("" if of_scenario.get(name) is None else f"{of_scenario[name]:.4g}" for name in names))
        for scenario, of_scenario in means.items()
        if of_scenario
    ]
    return ["", *table(("mean in", *names), rows)] if names else []


def _skipped(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> dict[str, str]:
    """Say why each scenario or file is left out that a run of the whole suite might be taken to cover."""
    from simgate.scenarios.library import load_library, stray_files

    skipped = {}
    for scenario in load_library(workspace, checkpoint.tasks):
        if scenario.task not in checkpoint.tasks:
            skipped[scenario.id] = f"it is of the task {scenario.task}, which {checkpoint.name} does not do"
        elif scenario.purpose == "data":
            skipped[scenario.id] = "its purpose is training data"
    strays = stray_files(workspace.scenarios) if workspace.scenarios.is_dir() else []
    return skipped | {workspace.label(path): "only .yaml and .yml files are read" for path in strays}
