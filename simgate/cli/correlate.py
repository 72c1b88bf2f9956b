"""simgate correlate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simgate.cli import output
from simgate.cli.output import AsJson, answer
from simgate.text import printable

if TYPE_CHECKING:
    from simgate.gate.validity import TaskValidity

_STATISTICS = ("pearson", "pearson_lower", "spearman", "kendall", "mmrv", "gap")


def correlate(
    table: Annotated[
        Path | None,
        typer.Argument(
            metavar="[TABLE]",
            help="With the columns task, policy, real_success and sim_success. Default: the workspace's own results.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well the simulator predicts real trials."""
    tasks = _of_table(table) if table else _of_workspace()
    rows = [
        (found.task, found.n, *(_cell(getattr(found, name)) for name in _STATISTICS), found.level) for found in tasks
    ]
    lines = output.table(("task", "n", "pearson", "lower", "spearman", "kendall", "mmrv", "gap", "level"), rows)
    lines += [printable(f"{found.task} is {found.level}: {found.reason}.") for found in tasks if found.level != "gate"]
    lines += [
        f"{found.task} rests on synthetic trials, so it is a demonstration." for found in tasks if found.synthetic
    ]
    answer(as_json, {"tasks": [found.model_dump(mode="json") for found in tasks]}, lines)


def _cell(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _of_table(path: Path) -> "list[TaskValidity]":
    from simgate.fleet.paired import read_paired
    from simgate.gate.validity import Point, assess
    from simgate.settings import Settings
    from simgate.workspace import Workspace

    workspace = Workspace.around(ours=True)
    settings = (workspace.settings if workspace else Settings()).correlation
    return [assess(task, [Point(**vars(row)) for row in rows], settings) for task, rows in read_paired(path).items()]


def _of_workspace() -> "list[TaskValidity]":
    """From the trials on record. Only the mirrored scenarios run, and only where the store lacks them."""
    import polars as pl

    from simgate.errors import InputError
    from simgate.evidence.standing import current_suite
    from simgate.fleet.intake import take_in
    from simgate.fleet.mapping import MappingRules
    from simgate.gate import pairing
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.policies.lineup import Lineup, doing
    from simgate.rollout.runner import correlation_orders, roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.terminal import episode_bar, note
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    settings, checkpoints = workspace.settings, read_checkpoints(workspace.checkpoints, workspace.root)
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
    suite, episodes = current_suite(workspace, tasks), []
    for lineup in lineups:
        runtime = find_runtime(workspace, lineup.task)
        with episode_bar(runtime.engine) as on_progress:
            episodes.append(
                roll_out(workspace, correlation_orders(suite, lineup), runtime, settings.rollout, on_progress).episodes
            )
    return list(
        pairing.correlate(suite, lineups, pl.concat(episodes), taken.store.trials(), settings.correlation).tasks
    )
