"""What `simgate correlate` does."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands import layout
from simgate.commands.output import CommandOutput
from simgate.system.text import printable, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.validity.records import TaskValidity, Validity

_STATISTICS = ("pearson", "pearson_lower", "spearman", "kendall", "mmrv", "gap")


def correlate(
    workspace: WorkspaceFolder | None, table: Path | None = None, *, plot: Path | None = None
) -> CommandOutput:
    """Measure how well the simulator predicts real trials, and say where the two part."""
    if plot:
        from simgate.report.figures import check_plot

        check_plot(plot)
    validity = _of_table(workspace, table) if table else _of_workspace(workspace or WorkspaceFolder.find())
    tasks = validity.tasks
    rows = [
        (found.task, found.n, *(_cell(getattr(found, name)) for name in _STATISTICS), found.level) for found in tasks
    ]
    lines = layout.table(("task", "n", "pearson", "lower", "spearman", "kendall", "mmrv", "gap", "level"), rows)
    lines += [
        line
        for found in tasks
        for line in (printable(f"{found.task}:"), *(layout.hanging("", text, 0) for text in _remarks(found)))
    ]
    if pooled := validity.pooled:
        lines.append(
            f"Within {pooled.tasks} tasks together, Pearson is {_cell(pooled.pearson)}, and its bound "
            f"{_cell(pooled.pearson_lower)}."
        )
    if plot:
        from simgate.report.validity_plot import draw_validity
        from simgate.workspace.storage import write_atomic

        write_atomic(plot, draw_validity(tasks, [], plot.suffix[1:].lower()))
        lines.append(f"Plot: {plot}")
    return CommandOutput(validity.model_dump(mode="json", exclude={"format"}), lines)


def _remarks(found: "TaskValidity") -> Iterator[str]:
    yield f"By {found.measure}, its level is {found.level}: {found.reason}."
    if found.gap_interval and found.mmrv_interval:
        gap, mmrv = (" to ".join(map(_cell, ends)) for ends in (found.gap_interval, found.mmrv_interval))
        yield f"Given the counts, the gap lies within {gap}, and MMRV within {mmrv}."
    if found.pick:
        yield found.pick.reason
    if moved := [one for one in found.without or () if one.pearson is not None]:
        lowest = min(moved, key=lambda one: one.pearson or 0.0)
        rests = f" The level rests on {some(found.rests_on)}." * bool(found.rests_on)
        yield (
            f"With one checkpoint left out, Pearson is as low as {_cell(lowest.pearson)}, without "
            f"{lowest.policy}.{rests}"
        )
    if found.gaps:
        yield found.gaps.reason
    if found.synthetic:
        yield "It rests on synthetic trials, so it is a demonstration."


def _cell(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _of_table(workspace: WorkspaceFolder | None, path: Path) -> "Validity":
    from simgate.fleet.paired import read_paired
    from simgate.gate.validity.assessment import assess, pool
    from simgate.gate.validity.records import SimRealPoint
    from simgate.workspace.settings import Settings

    settings = (workspace.settings if workspace else Settings()).correlation
    measure, tasks = read_paired(path)
    settings = settings.model_copy(update={"measure": measure})
    return pool([assess(task, [SimRealPoint(**vars(row)) for row in rows], settings) for task, rows in tasks.items()])


def _of_workspace(workspace: WorkspaceFolder) -> "Validity":
    """From the trials on record. Only the mirrored scenarios run, and only where the store lacks them."""
    import polars as pl

    from simgate.errors import InputError
    from simgate.evidence.standing import current_incidents, current_suite
    from simgate.fleet.ingest import take_in
    from simgate.fleet.logs.latest_motion import LatestMotion
    from simgate.fleet.mapping import MappingRules
    from simgate.fleet.triage.view import failure_modes
    from simgate.gate.validity import pairing
    from simgate.gate.validity.gaps import GapEvidence, with_gaps
    from simgate.identification.latest import fit_latest
    from simgate.identification.pins import latest_fits, propose, read_pins
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.policies.lineup import Lineup, doing
    from simgate.rollout.runner import correlation_requests, roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.system.terminal import episode_bar, note
    from simgate.tasks.registry import tasks_of

    settings, checkpoints = workspace.settings, read_checkpoints(workspace)
    if not checkpoints:
        raise InputError(
            "The workspace has no checkpoint yet. Add one with `simgate checkpoints add`, or name a table."
        )
    taken = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, checkpoints, retry=False)
    for refusal in taken.refused:
        note(f"Not read: {refusal.source}: {refusal.reason}")
    tasks = sorted({task for checkpoint in checkpoints for task in checkpoint.tasks})
    lineups = [
        Lineup(candidate=(found := doing(task, checkpoints))[0], baseline=None, checkpoints=found) for task in tasks
    ]
    trials, incidents, pins = (
        taken.store.trials(),
        current_incidents(workspace, taken.store),
        read_pins(workspace.robots),
    )
    suite, episodes = current_suite(workspace, tasks, incidents), []
    for lineup in lineups:
        runtime = find_runtime(workspace, lineup.task)
        with episode_bar(runtime.engine) as on_progress:
            episodes.append(
                roll_out(
                    workspace, correlation_requests(suite, lineup), runtime, settings.rollout, on_progress
                ).episodes
            )
    robots = latest_fits(propose(fit_latest(LatestMotion(workspace.motion).table()), pins), pins)
    sources = GapEvidence(
        suite,
        pl.concat(episodes),
        trials,
        failure_modes(workspace, trials),
        incidents,
        robots,
        settings.gate,
        tasks_of(workspace).specs,
    )
    return with_gaps(pairing.correlate(suite, lineups, sources.episodes, trials, settings.correlation), sources)
