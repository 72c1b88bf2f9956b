"""The incident flow: take in what is new, group it, and look for a scenario that reproduces each group."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from simgate.evidence.standing import current_incidents, current_suite, find_incidents
from simgate.experiments.bench import Bench
from simgate.experiments.expansion import Expander
from simgate.experiments.groups import Group, Unsearchable, group_incidents
from simgate.fleet.intake import take_in
from simgate.fleet.mapping import MappingRules
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.pool import kept_workers
from simgate.rollout.runtime import find_runtimes
from simgate.scenarios.expansions import Expansion, keep
from simgate.tasks.registry import TASKS
from simgate.terminal import note
from simgate.text import count
from simgate.workspace import Workspace

from .retrying import retrying


@dataclass(frozen=True)
class Expanded:
    expansion: Expansion
    path: Path | None = None
    """Of a new scenario."""
    wall_s: float = 0.0


@task(task_run_name="group", cache_policy=NO_CACHE, persist_result=False)
def group(workspace: Workspace, names: Sequence[str]) -> tuple[list[Group], list[Unsearchable]]:
    """The named incidents, or else the open ones that no scenario stands for and no search has failed on."""
    checkpoints = read_checkpoints(workspace.checkpoints, workspace.root)
    taken = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, checkpoints, retry=False)
    for refusal in taken.refused:
        note(f"Not read: {refusal.source}: {refusal.reason}")
    incidents = current_incidents(workspace, taken.store)
    if names:
        return group_incidents(incidents, [row["id"] for row in find_incidents(incidents, names)], checkpoints)
    suite = current_suite(workspace, incidents=incidents)
    done = {name for entry in suite.entries if entry.origin != "provisional" for name in entry.stands_for}
    done |= {name for finding in suite.findings if finding.outcome == "not_reproduced" for name in finding.incidents}
    return group_incidents(incidents, set(incidents.filter(incidents["closed"].is_null())["id"]) - done, checkpoints)


@task(task_run_name="reproduce {label}", cache_policy=NO_CACHE, persist_result=False)
def reproduce(bench: Bench, alike: Group, label: str) -> list[Expanded]:
    note(f"Searching for {label}")
    workspace, found, started = bench.workspace, [], time.monotonic()
    for finding in Expander(bench, alike, current_suite(workspace, [alike.checkpoint.task]).entries):
        path = keep(workspace, finding.expansion, finding.scenarios)
        found.append(Expanded(finding.expansion, path, time.monotonic() - started))
        get_run_logger().info("%s: %s", finding.expansion.outcome, finding.expansion.reason)
        started = time.monotonic()
    return found


@flow(name="simgate-incidents", persist_result=False)
def incidents(root: str, names: Sequence[str] = (), engine: str | None = None, retries: int = 0) -> list[Expanded]:
    workspace = Workspace(Path(root))
    with workspace.lock("run"), TASKS.of(workspace), kept_workers():
        groups, unsearchable = retrying(group, retries)(workspace, names)
        runtimes = find_runtimes(workspace, sorted({alike.checkpoint.task for alike in groups}), engine)
        benches, found = dict[tuple[str, str], Bench](), list[Expanded]()
        for alike in groups:
            checkpoint = alike.checkpoint
            checkpoint.check_fits(workspace.root)
            bench = benches.setdefault(
                (checkpoint.sha256, checkpoint.task), Bench(workspace, runtimes[checkpoint.task], checkpoint)
            )
            label = f"{count(len(alike.cases), 'incident')} of {checkpoint.name}: {', '.join(alike.modes)}"
            # Prefect would otherwise walk through every episode that the bench has kept.
            found += reproduce(quote(bench), quote(alike), label)  # type: ignore[call-overload]
    # These are not stored: a label or a checkpoint that comes later makes them searchable.
    now = datetime.now(UTC)
    return found + [
        Expanded(
            Expansion(at=now, incidents=one.incidents, modes=(one.mode,), outcome="not_searched", reason=one.reason)
        )
        for one in unsearchable
    ]
