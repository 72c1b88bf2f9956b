"""What has changed in the workspace since a decision."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from simgate.evidence.input_files import InputFiles, find_sources
from simgate.evidence.ledger import Ledger
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import EvidenceStore
from simgate.fleet.ingest import take_in
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import IngestSummary, summarise
from simgate.fleet.triage.view import standing_incidents
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.repeatability import repeat_sample
from simgate.gate.trial_series import is_fresh, usable_trials
from simgate.gate.upgrades import Upgrade, upgrades_since
from simgate.policies.lineup import Lineups
from simgate.rollout.behaviour import ENGINE
from simgate.rollout.runtime import find_runtime
from simgate.rollout.table import EPISODES
from simgate.system.text import count, some
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


def changes_since(
    workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, event: DecisionEvent, today: date
) -> Iterator[str]:
    """Each way in which a run would now judge other evidence. It takes in the inbox, to know."""
    files = ResultPaths(workspace.decisions / event.decision)
    decision, then = Decision.read(files.decision), Lineups.read(files.lineup)
    changed = list(InputFiles.read(files.sources).differences(find_sources(workspace, then)))
    yield from (f"The {one.kind} {one.path} {how}." for one, how in changed)
    if changed:
        return
    now = choose_lineups(workspace, event.candidate, ledger)
    for was, lineup in zip(then.tasks, now.tasks, strict=True):
        if (was.baseline and was.baseline.sha256) != (lineup.baseline and lineup.baseline.sha256):
            yield f"The baseline for {lineup.task} is now {lineup.baseline.name if lineup.baseline else 'none'}."
        used = decision.runtimes[lineup.task]
        runtime = find_runtime(
            workspace, lineup.task, used.engine if tasks_of(workspace).find(lineup.task).source.is_batched else None
        )
        if runtime.task_sha256 != used.task_sha256:
            yield f"The code or the imported episodes of the task {lineup.task} have changed."
        packages = [name for name in runtime.other_packages(used) if name != "platform"]
        if packages:
            yield f"The version of {some(packages)} has changed."
    yield from map(str, upgrades_in(decision, AcceptanceCriteria.read(files.standard)))
    yield from _fleet_changes(workspace, vault, event, decision, now, today)


def failed_repeats(workspace: WorkspaceFolder, vault: EvidenceStore, event: DecisionEvent) -> Iterator[str]:
    """Run a sample of a decision's episodes again. No hash shows that a file outside the checkpoint has changed."""
    files = ResultPaths(workspace.decisions / event.decision)
    runtimes = Decision.read(files.decision).runtimes
    episodes = EPISODES.read(vault.file(event.inputs["episodes.parquet"]))
    for lineup in Lineups.read(files.lineup).tasks:
        if lineup.candidate.manifest.server:  # Whoever approves need not reach the server.
            continue
        used = runtimes[lineup.task]
        here = find_runtime(
            workspace, lineup.task, used.engine if tasks_of(workspace).find(lineup.task).source.is_batched else None
        )
        alone = lineup.model_copy(update={"baseline": None})
        repeats = repeat_sample(workspace, alone, here, episodes, event.decision, used.ran_on(here.processor))
        yield from (str(repeat) for repeat in repeats if repeat.status == "insufficient")


def upgrades_in(decision: Decision, standard: AcceptanceCriteria) -> list[Upgrade]:
    """Return what the installed release has changed of the parts that a decision used."""
    engines = {ENGINE + engine for runtime in decision.runtimes.values() for engine in runtime.engines}
    changed = upgrades_since(standard.behaviour)  # A standard of format 1 does not say which engines ran.
    return [upgrade for upgrade in changed if upgrade.part in engines or not upgrade.part.startswith(ENGINE)]


def _fleet_changes(
    workspace: WorkspaceFolder,
    vault: EvidenceStore,
    event: DecisionEvent,
    decision: Decision,
    now: Lineups,
    today: date,
) -> Iterator[str]:
    taken = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, now.checkpoints, False)
    incidents = standing_incidents(workspace, taken.store, now.baseline.name if now.baseline else None)
    trials = TRIALS.read(vault.file(event.inputs["trials.parquet"]))
    for noun, old, new, columns in (
        ("trial", trials, taken.store.trials(), ["id", "checkpoint_sha256", "task", "session"]),
        (
            "incident",
            INCIDENTS.read(vault.file(event.inputs["incidents.parquet"])),
            incidents,
            ["id", "batch", "mode", "severity", "must_fix", "closed"],
        ),
    ):
        if ids := {row[0] for row in set(old.select(columns).rows()) ^ set(new.select(columns).rows())}:
            yield f"{count(len(ids), noun)} came in or changed: {some(sorted(ids), 3)}."
    doubts = {"quarantined", "doubts", "severe_doubt", "refused", "waiting", "unread", "unattributed", "harms"}
    was, has = (
        IngestSummary.read(ResultPaths(workspace.decisions / event.decision).intake),
        summarise(workspace, taken, incidents, now.checkpoints),
    )
    if was.model_dump(include=doubts) != has.model_dump(include=doubts):
        yield "The quarantine, or what could not be read or attributed, or what the trials' rows say, has changed."
    rules, own = decision.settings.trials, pl.concat(usable_trials(trials, task) for task in event.tasks)
    if aged := len(own.filter(is_fresh(decision.date, rules), ~is_fresh(today, rules), checkpoint_sha256=event.sha256)):
        yield f"{count(aged, 'trial')} of {event.candidate} grew older than {count(rules.max_age_days, 'day')}."
