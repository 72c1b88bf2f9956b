"""`simgate rollout`: run a checkpoint in simulation, with no verdict."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from simgate.commands.layout import table
from simgate.commands.options import Range, split_commas
from simgate.commands.output import CommandOutput
from simgate.commands.rollout_text import ScenarioSummary, scenario_lines
from simgate.errors import InputError, SimgateError
from simgate.system.terminal import episode_bar, note
from simgate.system.text import count, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

    from simgate.gate.listening import Listening
    from simgate.policies.checkpoints import Checkpoint
    from simgate.rollout.breakdown import FailureBreakdown
    from simgate.rollout.runner import EpisodeRequest, Rollout
    from simgate.rollout.runtime import Runtime
    from simgate.scenarios.suite import SuiteEntry
    from simgate.tasks.spec import TaskSpec
    from simgate.workspace.settings import RolloutSettings

_MAX_ERRORS_SHOWN = 5
_MAX_READINGS_IN_WORDS = 4
_MAX_SKIPPED_SHOWN = 10


def rollout(
    workspace: WorkspaceFolder,
    *,
    checkpoint: str | None = None,
    scenarios: list[str] | None = None,
    tasks: list[str] | None = None,
    episodes: Annotated[int, Range(1, 1_000_000)] | None = None,
    engine: str | None = None,
    workers: Annotated[int, Range(1, 1024)] | None = None,
    batch: Annotated[int, Range(1, 65536)] | None = None,
    no_cache: bool = False,
    out: Path | None = None,
) -> CommandOutput:
    """Run a checkpoint in simulation, on the seeds that the gate would use. No decision is recorded.

    Args:
        checkpoint: The checkpoint to run. Default: the candidate.
        scenarios: The scenarios to run. Default: the whole suite.
        tasks: The tasks to run, each as a name, a binding of many or a glob pattern. Default: all of the checkpoint's.
        episodes: Episodes in each scenario. Default: the most that the gate runs.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
        workers: Worker processes. Default: as in params.yaml.
        batch: Environments in each worker. Default: as in params.yaml.
        no_cache: Neither reuse stored episodes nor store new ones.
        out: Also write the table to this .csv or .parquet file.

    Returns:
        A table with one row for each episode: its `scenario`, `seed`, `success` and `violation`, the monitors, each
        metric and each drawn value.
    """
    from simgate.evidence.lineup import choose_candidate
    from simgate.gate.listening import read_listening
    from simgate.gate.rates import summarise_monitors, with_violations
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.rollout.flat_table import check_table_path, flat_table, write_table
    from simgate.rollout.runner import EpisodeRequest
    from simgate.rollout.runtime import find_runtimes
    from simgate.rollout.table import EPISODES, digest_episodes
    from simgate.tasks.registry import tasks_of

    if out:
        check_table_path(out)
    gate = workspace.settings.gate
    settings = workspace.settings.rollout
    settings = settings.model_copy(update={"workers": workers or settings.workers, "batch": batch or settings.batch})
    candidate = choose_candidate(workspace, checkpoint, read_checkpoints(workspace))
    selected_tasks = _select_tasks(workspace, candidate, tasks)
    candidate.check_fits(workspace, selected_tasks)
    entries = _select_scenarios(workspace, selected_tasks, scenarios)
    requests = [
        EpisodeRequest(
            candidate.for_task(entry.scenario.task), entry.scenario, candidate.sha256, episodes or entry.episodes
        )
        for entry in entries
    ]
    _warn_about_faults(workspace, candidate, requests)
    runtimes = find_runtimes(workspace, sorted({entry.scenario.task for entry in entries}), engine)

    started = time.monotonic()
    result = _run_requests(workspace, requests, runtimes, settings, use_store=not no_cache)
    wall_s = time.monotonic() - started

    judged = with_violations(result.episodes, gate)
    EPISODES.write(result.episodes, workspace.last_rollout)
    specs = {task: tasks_of(workspace)[task].spec for task in runtimes}
    if out:
        write_table(flat_table(judged, specs), out)

    summaries = _summarise_scenarios(result.episodes, judged, entries, specs, gate.confidence)
    monitors = summarise_monitors(judged)
    listening = list(read_listening((entry.scenario for entry in entries), judged, gate.confidence))
    errors = _error_messages(result.episodes)
    commonest_errors = _count_commonest(errors)
    skipped = {} if scenarios or tasks else _skipped_scenarios(workspace, candidate)
    engines = ", ".join(dict.fromkeys(runtime.engine for runtime in runtimes.values()))
    document = {
        "checkpoint": candidate.name,
        "engine": engines,
        # "statistical" sorts after "exact", so the weaker guarantee wins.
        "repeats": max(runtime.repeats_with(candidate) for runtime in runtimes.values()),
        "episodes": len(result.episodes),
        "ran": result.episodes_run,
        "successes": int(result.episodes["success"].sum()),
        "errors": len(errors),
        "crashes": result.episodes["crash"].count(),
        "skipped": [{"id": name, "reason": reason} for name, reason in skipped.items()],
        "commonest_errors": commonest_errors,
        "digest": digest_episodes(result.episodes),
        "wall_s": wall_s,
        "out": str(out) if out else None,
        "scenarios": [summary.to_json(monitors.get(summary.id)) for summary in summaries],
        "listening": [reading.to_json() for reading in listening],
    }

    lines = scenario_lines(summaries, monitors, gate.confidence)
    for task, runtime in runtimes.items():
        if runtime.engine == "imported":
            lines.append(f"The episodes of {task} were imported, and cannot be replayed.")
    lines += _listening_lines(listening)
    lines += [printable(f"{count(total, 'error')}: {message}") for message, total in commonest_errors.items()]
    shown_skipped = list(skipped.items())[:_MAX_SKIPPED_SHOWN]
    lines += [printable(f"Skipped {name}: {reason}.") for name, reason in shown_skipped]
    if len(skipped) > _MAX_SKIPPED_SHOWN:
        lines.append(f"Skipped {len(skipped) - _MAX_SKIPPED_SHOWN:,} more, which --json lists.")
    episode_count = count(len(result.episodes), "episode")
    lines.append(
        f"{candidate.name} on {engines}: {episode_count}, {result.episodes_run:,} of them run in {wall_s:.1f} s"
    )
    lines.append(f"Digest: {document['digest']}")
    if out:
        lines.append(printable(f"Episodes: {out}"))

    output = CommandOutput(document, lines, table=lambda: flat_table(judged, specs))
    if 0 < len(errors) == len(result.episodes):
        # Dead workers are a failure of simgate or of the machine. Any other error comes from the policy or the task.
        only_workers_failed = errors["error"].str.starts_with("its worker").all()
        exit_status = SimgateError.exit_status if only_workers_failed else InputError.exit_status
        return replace(output, exit_status=exit_status, errors=["no episode ran to its end."])
    return output


def _select_tasks(workspace: WorkspaceFolder, checkpoint: "Checkpoint", selectors: list[str] | None) -> list[str]:
    """Return those of the checkpoint's tasks that are selected. Each selector must stand for at least one."""
    from simgate.tasks.registry import tasks_of

    if not selectors:
        return checkpoint.tasks
    registry = tasks_of(workspace)
    selectors = [selector for text in selectors for selector in split_commas(text)]
    for selector in selectors:
        if not selector.startswith("!") and set(registry.select([selector])).isdisjoint(checkpoint.tasks):
            raise InputError(f"--task {selector}: {checkpoint.name} does only {short_list(checkpoint.tasks)}.")
    selected = registry.select(selectors)
    tasks = [task for task in checkpoint.tasks if task in selected]
    if not tasks:
        raise InputError(f"--task: that leaves out every task of {checkpoint.name}.")
    return tasks


def _select_scenarios(workspace: WorkspaceFolder, tasks: list[str], names: list[str] | None) -> "list[SuiteEntry]":
    """Return the named scenarios, or else all those of the tasks."""
    from simgate.evidence.current import current_suite, find_entries

    suite = current_suite(workspace, tasks, with_search_proposals=bool(names))
    if names:
        entries = find_entries(suite, tasks, names)
    else:
        entries = [entry for entry in suite.entries if entry.scenario.task in tasks]
    if not entries:
        raise InputError(f"The task {short_list(tasks)} has no scenario yet. Write one in {workspace.scenarios}.")
    return entries


def _warn_about_faults(workspace: WorkspaceFolder, checkpoint: "Checkpoint", requests: "list[EpisodeRequest]") -> None:
    """Warn of faults that may not do what the scenario's author meant."""
    from simgate.tasks.registry import tasks_of

    ids_by_finding = defaultdict(list)
    for request in requests:
        scenario = request.scenario
        spec = tasks_of(workspace)[scenario.task].spec
        idle_faults = scenario.idle_faults(spec, request.checkpoint.manifest.observation_names)
        if idle_faults:
            ids_by_finding[scenario.shared_id, short_list(idle_faults)].append(scenario.id)
        for warning in scenario.light_payload_warnings(spec):
            note(warning)
    for (_, faults), ids in ids_by_finding.items():
        note(f"In {short_list(ids, 3)}, {faults} reaches nothing that {checkpoint.name} uses.")


def _run_requests(
    workspace: WorkspaceFolder,
    requests: "list[EpisodeRequest]",
    runtimes: "dict[str, Runtime]",
    settings: "RolloutSettings",
    use_store: bool,
) -> "Rollout":
    """Run the requests of each task, and join the results."""
    import polars as pl

    from simgate.rollout.lanes import TaskProgress, task_lanes
    from simgate.rollout.runner import Rollout, roll_out

    parts: dict[str, Rollout] = {}
    engines = ", ".join(dict.fromkeys(runtime.engine for runtime in runtimes.values()))
    lanes = task_lanes(workspace, runtimes, [request.checkpoint for request in requests], settings)
    with lanes as for_each_task, episode_bar(engines) as show_progress:
        progress = TaskProgress(show_progress, expected=sum(request.count for request in requests))

        def run_task(task: str) -> None:
            task_requests = [request for request in requests if request.scenario.task == task]
            on_progress = progress.of_next_call(expected=sum(request.count for request in task_requests))
            parts[task] = roll_out(workspace, task_requests, runtimes[task], settings, on_progress, use_store=use_store)

        for_each_task(run_task, list(runtimes))
    episodes = pl.concat(parts[task].episodes for task in runtimes)
    return Rollout(episodes, sum(part.episodes_run for part in parts.values()))


def _summarise_scenarios(
    episodes: "pl.DataFrame",
    judged: "pl.DataFrame",
    entries: "list[SuiteEntry]",
    specs: "dict[str, TaskSpec]",
    confidence: float,
) -> list[ScenarioSummary]:
    """Return one summary for each scenario. `judged` is `episodes` with their violations."""
    from simgate.gate.outcomes import NO_FLAGS, OutcomeCounts, rates_by_scenario
    from simgate.gate.rates import episodes_to_replay
    from simgate.rollout.breakdown import break_down_failures

    rates = rates_by_scenario(judged, confidence)
    keys_to_replay = episodes_to_replay(judged.drop_nulls("faults"))
    failures: dict[str, FailureBreakdown] = {}
    for spec in specs.values():
        failures |= break_down_failures(episodes, spec)
    summaries = {}
    for entry in entries:
        scenario = entry.scenario
        success, violations = rates.get(scenario.id) or OutcomeCounts.of(NO_FLAGS).rates(confidence)
        summaries[scenario.id] = ScenarioSummary(
            id=scenario.id,
            shared_id=scenario.shared_id,
            task=scenario.task,
            success=success,
            violations=violations,
            metric_means=_metric_means(episodes, entry, specs[scenario.task]),
            keys_to_replay=keys_to_replay.get(scenario.id, []),
            failures=failures.get(scenario.id),
        )
    return list(summaries.values())


def _metric_means(episodes: "pl.DataFrame", entry: "SuiteEntry", task: "TaskSpec") -> dict[str, float | None]:
    """Return the mean of each metric that the task declares, over one scenario's episodes."""
    from simgate.rollout.table import metric_column

    of_scenario = episodes.filter(scenario=entry.scenario.id)
    return {name: of_scenario.select(metric_column(name, entry.time_limit_s).mean()).item() for name in task.metrics}


def _error_messages(episodes: "pl.DataFrame") -> "pl.DataFrame":
    """Return the column `error`, with a row for each episode that ended in an error or a crash."""
    import polars as pl

    return episodes.select(error=pl.coalesce("error", "crash")).drop_nulls()


def _count_commonest(errors: "pl.DataFrame") -> dict[str, int]:
    totals = errors.group_by("error").len().sort("len", "error", descending=True)
    return dict(totals.head(_MAX_ERRORS_SHOWN).iter_rows())


def _skipped_scenarios(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> dict[str, str]:
    """Return the scenarios and files that a run of the whole suite leaves out, each with the reason."""
    from simgate.scenarios.library import load_library, stray_files

    skipped = {}
    for scenario in load_library(workspace, checkpoint.tasks):
        if scenario.task not in checkpoint.tasks:
            skipped[scenario.id] = f"it is of the task {scenario.task}, which {checkpoint.name} does not do"
        elif scenario.purpose == "data":
            skipped[scenario.id] = "its purpose is training data"
    if workspace.scenarios.is_dir():
        for path in stray_files(workspace.scenarios):
            skipped[workspace.label(path)] = "only .yaml and .yml files are read"
    return skipped


def _listening_lines(readings: "list[Listening]") -> list[str]:
    """Give each probe's reading as a sentence, or many as a table."""
    if len(readings) <= _MAX_READINGS_IN_WORDS:
        return [str(listening) for listening in readings]
    rows = [
        (listening.probe.id, listening.probed, listening.told if listening.control else "no control", listening.reading)
        for listening in readings
    ]
    return ["", *table(("listening probe", "successes", "with its true instruction", "reading"), rows)]
