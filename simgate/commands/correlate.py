"""`simgate correlate`: measure how well simulation predicts real trials."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands import layout
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.terminal import episode_bar, note
from simgate.system.text import percent, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.validity.records import FamilyValidity, TaskValidity, Validity

_MAX_GAPS_SHOWN = 3


def correlate(
    workspace: WorkspaceFolder | None,
    table: Path | None = None,
    *,
    plot: Path | None = None,
    family: Sequence[str] = (),
) -> CommandOutput:
    """Measure how well simulation predicts real trials, and say where the two disagree.

    Args:
        table: A table with the columns `task`, `policy`, `real_success` and `sim_success`. Default: the workspace's
            trials and episodes.
        plot: Plot simulated against real results in this .png, .svg or .pdf file.
        family: Patterns such as `pick-*`. The table's tasks that match one are judged together, as a family. Default:
            the workspace's `gate.families`.
    """
    if family and not table:
        raise InputError("--family groups the tasks of a TABLE. A workspace's own are grouped by `gate.families`.")
    if plot:
        from simgate.report.figures import check_plot_path

        check_plot_path(plot)
    if table:
        validity = _assess_table(workspace, table, family)
    else:
        validity = _assess_workspace(workspace or WorkspaceFolder.find())
    lines = _family_lines(validity.families) + _task_lines(validity)
    if plot:
        from simgate.report.validity_plot import draw_validity
        from simgate.workspace.storage import write_atomic

        write_atomic(plot, draw_validity([*validity.families, *validity.tasks_alone], [], plot.suffix[1:].lower()))
        lines.append(f"Plot: {plot}")
    return CommandOutput(validity.model_dump(mode="json", exclude={"format"}), lines)


def _assess_table(workspace: WorkspaceFolder | None, path: Path, patterns: Sequence[str]) -> "Validity":
    from simgate.fleet.paired import read_paired_rates
    from simgate.gate.families import families_of
    from simgate.gate.validity.assessment import assess_task
    from simgate.gate.validity.families import join_families
    from simgate.gate.validity.records import SimRealPoint
    from simgate.workspace.settings import Settings

    settings = workspace.settings if workspace else Settings()
    measure, rows_by_task = read_paired_rates(path)
    correlation_settings = settings.correlation.model_copy(update={"measure": measure})
    assessments = []
    for task, rows in rows_by_task.items():
        points = [SimRealPoint(**vars(row)) for row in rows]
        assessments.append(assess_task(task, points, correlation_settings))
    tasks = list(rows_by_task)
    if patterns:
        families = _group_by_pattern(tasks, patterns)
    else:
        families = {family.name: list(family.tasks) for family in families_of(tasks, settings.gate)}
    return join_families(assessments, families, correlation_settings)


def _group_by_pattern(tasks: Sequence[str], patterns: Sequence[str]) -> dict[str, list[str]]:
    """Return the tasks that each pattern matches. A task belongs to the first pattern that does."""
    from simgate.workspace.settings import matches_task

    families: dict[str, list[str]] = {}
    ungrouped = list(tasks)
    for pattern in dict.fromkeys(patterns):
        members = [task for task in ungrouped if matches_task((pattern,), task)]
        if not members:
            besides = " that no earlier --family has taken" if families else ""
            raise InputError(
                f"--family: '{pattern}' matches no task{besides}. The table has {short_list(list(tasks))}."
            )
        families[pattern] = members
        ungrouped = [task for task in ungrouped if task not in members]
    return families


def _assess_workspace(workspace: WorkspaceFolder) -> "Validity":
    """Ingest the inbox, and compare the trials on record with simulation.

    Only the scenarios that mirror a stratum of trials are run, and only where their episodes are not stored.
    """
    import polars as pl

    from simgate.evidence.current import current_incidents, current_suite
    from simgate.fleet.ingest import ingest_files
    from simgate.fleet.logs.latest_motion import LatestMotion
    from simgate.fleet.mapping import MappingRules
    from simgate.fleet.triage.view import failure_modes
    from simgate.gate.validity import pairing
    from simgate.gate.validity.gaps import GapEvidence, with_gap_rankings
    from simgate.identification.latest import fit_latest
    from simgate.identification.pins import latest_fits, propose_fits, read_pins
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.policies.lineup import Lineup, checkpoints_for_task
    from simgate.rollout.runner import correlation_requests, roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.search.joint_fit import replay_excerpts
    from simgate.tasks.registry import tasks_of
    from simgate.workers.pool import shared_workers

    settings = workspace.settings
    checkpoints = read_checkpoints(workspace)
    if not checkpoints:
        raise InputError(
            "The workspace has no checkpoint yet. Add one with `simgate checkpoints add`, or name a table."
        )
    mapping_for = MappingRules(workspace.mappings).for_file
    ingested = ingest_files(workspace, [workspace.inbox], mapping_for, checkpoints, retry=False)
    for refusal in ingested.refused:
        note(f"Not read: {refusal.source}: {refusal.reason}")

    tasks = sorted({task for checkpoint in checkpoints for task in checkpoint.tasks})
    lineups = []
    for task in tasks:
        task_checkpoints = checkpoints_for_task(task, checkpoints)
        lineups.append(Lineup(candidate=task_checkpoints[0], baseline=None, checkpoints=task_checkpoints))
    trials = ingested.store.trials()
    incidents = current_incidents(workspace, ingested.store)
    pins = read_pins(workspace.robots)
    suite = current_suite(workspace, tasks, incidents)

    episode_tables = []
    with shared_workers():
        for lineup in lineups:
            runtime = find_runtime(workspace, lineup.task)
            with episode_bar(runtime.engine) as on_progress:
                requests = correlation_requests(suite, lineup)
                episode_tables.append(roll_out(workspace, requests, runtime, settings.rollout, on_progress).episodes)

    fits = fit_latest(LatestMotion(workspace.motion).table(), partial(replay_excerpts, workspace, only_tasks=tasks))
    robots = latest_fits(propose_fits(fits, pins), pins)
    episodes = pl.concat(episode_tables)
    failures = failure_modes(workspace, trials)
    specs = tasks_of(workspace).specs
    gap_evidence = GapEvidence(suite, episodes, trials, failures, incidents, robots, settings.gate, specs)
    validity = pairing.correlate(suite, lineups, episodes, trials, settings)
    return with_gap_rankings(validity, gap_evidence)


def _family_lines(families: Sequence["FamilyValidity"]) -> list[str]:
    if not families:
        return []
    rows = []
    for family in families:
        statistics = (family.pearson, family.pearson_lower, family.mmrv, family.gap)
        rows.append((family.family, len(family.tasks), family.n, *map(_format_statistic, statistics), family.level))
    lines = layout.table(("family", "tasks", "n", "pearson", "lower", "mmrv", "gap", "level"), rows)
    for family in families:
        lines.append(printable(f"{family.family}:"))
        lines += [layout.labelled("", remark, 0) for remark in _family_remarks(family)]
    return lines


def _family_remarks(family: "FamilyValidity") -> Iterator[str]:
    yield f"By {family.measure}, its level is {family.level}: {family.reason}."
    if family.n > 1 and family.pearson_across_tasks is not None:
        plain = _format_statistic(family.pearson_across_tasks)
        yield f"With the tasks' difficulty and the trials' noise left in, Pearson is {plain}. That decides nothing."
    if family.task_gaps:
        widest = family.task_gaps[:_MAX_GAPS_SHOWN]
        gaps = ", ".join(f"{gap.task} ({percent(gap.sim)} against {percent(gap.real)})" for gap in widest)
        yield f"The simulator is farthest from the trials on {gaps}."
        if family.uncompared_tasks:
            yield f"It was not compared on {short_list(family.uncompared_tasks)}."
    checkpoints_by_reason: dict[str, list[str]] = {}
    for checkpoint, reason in family.left_out.items():
        checkpoints_by_reason.setdefault(reason, []).append(checkpoint)
    for reason, checkpoints in checkpoints_by_reason.items():
        subject = "Each of " if len(checkpoints) > 1 else ""
        yield f"{subject}{short_list(checkpoints)} is left out: {reason}."
    if family.synthetic:
        yield "It rests on synthetic trials, so it is a demonstration."


def _task_lines(validity: "Validity") -> list[str]:
    """Return the lines on the tasks that are in no family."""
    if not validity.tasks_alone:
        return []
    rows = []
    for task in validity.tasks_alone:
        statistics = (task.pearson, task.pearson_lower, task.spearman, task.kendall, task.mmrv, task.gap)
        rows.append((task.task, task.n, *map(_format_statistic, statistics), task.level))
    lines = layout.table(("task", "n", "pearson", "lower", "spearman", "kendall", "mmrv", "gap", "level"), rows)

    for task in validity.tasks_alone:
        lines.append(printable(f"{task.task}:"))
        lines += [layout.labelled("", remark, 0) for remark in _task_remarks(task)]
    pooled = validity.pooled
    if pooled:
        lines.append(
            f"Within {pooled.tasks} tasks together, Pearson is {_format_statistic(pooled.pearson)}, "
            f"and its lower bound is {_format_statistic(pooled.pearson_lower)}."
        )
    return lines


def _task_remarks(task: "TaskValidity") -> Iterator[str]:
    yield f"By {task.measure}, its level is {task.level}: {task.reason}."
    if task.gap_interval and task.mmrv_interval:
        gap = " to ".join(map(_format_statistic, task.gap_interval))
        mmrv = " to ".join(map(_format_statistic, task.mmrv_interval))
        yield f"Given the counts, the gap lies within {gap}, and MMRV within {mmrv}."
    if task.pick:
        yield task.pick.reason

    leave_one_out = [result for result in task.without or () if result.pearson is not None]
    if leave_one_out:
        lowest = min(leave_one_out, key=lambda result: result.pearson or 0.0)
        pearson = _format_statistic(lowest.pearson)
        remark = f"With one checkpoint left out, Pearson is as low as {pearson}, without {lowest.policy}."
        if task.decisive_checkpoints:
            remark += f" The level rests on {short_list(task.decisive_checkpoints)}."
        yield remark
    if task.gaps:
        yield task.gaps.reason
    if task.synthetic:
        yield "It rests on synthetic trials, so it is a demonstration."


def _format_statistic(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
