"""Find what has changed since a decision, so that a new run would judge other evidence."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import polars as pl

from simgate.evidence.input_files import InputFiles, find_input_files
from simgate.evidence.ledger import Ledger
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import EvidenceStore
from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import IngestSummary, summarise_ingest
from simgate.fleet.triage.view import triaged_incidents
from simgate.gate.checks.served import ask_served_models
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.repeatability import repeat_sample
from simgate.gate.trial_series import is_fresh, usable_trials
from simgate.gate.upgrades import Upgrade, upgrades_since
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.behaviour import ENGINE_PREFIX
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.rollout.table import EPISODES
from simgate.system.terminal import note
from simgate.system.text import count, printable, short_list
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

# A trial or an incident has changed if one of these columns has. The id comes first.
_TRIAL_COLUMNS = ["id", "checkpoint_sha256", "task", "session"]
_INCIDENT_COLUMNS = ["id", "batch", "mode", "severity", "must_fix", "closed"]
_DOUBT_FIELDS = {"quarantined", "doubts", "severe_doubt", "refused", "waiting", "unread", "unattributed", "harms"}
"""The fields of an `IngestSummary` that describe data which may count against a candidate."""


def changes_since(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, event: DecisionEvent, today: date
) -> Iterator[str]:
    """Yield a sentence for each way in which a run today would judge other evidence than the decision did.

    If an input file has changed, only such files are named. The last step ingests the inbox, since only that shows
    whether a trial or an incident has come in.
    """
    files = ResultPaths(workspace.decisions / event.decision)
    decision = Decision.read(files.decision)
    old_lineups = Lineups.read(files.lineup)
    changed_files = list(InputFiles.read(files.input_files).differences(find_input_files(workspace, old_lineups)))
    if changed_files:
        for source, change in changed_files:
            yield f"The {source.kind} {source.path} {change}."
        return

    lineups = choose_lineups(workspace, event.candidate, ledger)
    for old_lineup, lineup in zip(old_lineups.tasks, lineups.tasks, strict=True):
        if _baseline_sha256(old_lineup) != _baseline_sha256(lineup):
            baseline = lineup.baseline.name if lineup.baseline else "none"
            yield f"The baseline for {lineup.task} is now {baseline}."
        yield from _runtime_changes(workspace, lineup.task, decision.runtimes[lineup.task])
    for upgrade in upgrades_affecting(decision, AcceptanceCriteria.read(files.criteria)):
        yield str(upgrade)
    yield from _fleet_changes(workspace, store, event, decision, lineups, today)


def failed_repeats(workspace: WorkspaceFolder, store: EvidenceStore, event: DecisionEvent) -> Iterator[str]:
    """Run a sample of the candidate's episodes again, and yield a sentence for each task where they do not repeat.

    This catches what no hash shows, such as a change of weights that the policy loads from outside its checkpoint.
    A served candidate runs no episodes, and is compared with its fingerprint.
    """
    files = ResultPaths(workspace.decisions / event.decision)
    runtimes = Decision.read(files.decision).runtimes
    episodes = EPISODES.read(store.verified_path(event.inputs["episodes.parquet"]))
    lineups = Lineups.read(files.lineup).tasks
    yield from _swapped_model(workspace, lineups, runtimes)
    local_lineups = [lineup for lineup in lineups if not lineup.candidate.manifest.server]
    with shared_workers():
        for number, lineup in enumerate(reversed(local_lineups)):
            recorded = runtimes[lineup.task]
            current = _current_runtime(workspace, lineup.task, recorded)
            candidate_only = lineup.model_copy(update={"baseline": None})
            same_processor = recorded.ran_on(current.processor)
            samples = repeat_sample(
                workspace, candidate_only, current, episodes, event.decision, same_processor, shares_worker=number > 0
            )
            yield from (str(sample) for sample in samples if sample.status == "insufficient")


def _swapped_model(
    workspace: WorkspaceFolder, lineups: Sequence[Lineup], runtimes: Mapping[str, Runtime]
) -> Iterator[str]:
    """Yield a sentence for each task on which the candidate's server has another model than the decision's.

    Whoever approves need not be able to reach the server, and is told. An old decision has no fingerprint.
    """
    fingerprinted = [
        lineup.model_copy(update={"baseline": None})
        for lineup in lineups
        if lineup.candidate.sha256 in runtimes[lineup.task].served
    ]
    for answers in ask_served_models(workspace, fingerprinted, runtimes):
        if answers.result == "differs":
            yield f"The model behind {answers.checkpoint} has changed: on {answers.task}, {answers.error}."
        elif answers.result == "unanswered":
            note(printable(f"The model behind {answers.checkpoint} was not checked: {answers.error}."))


def upgrades_affecting(decision: Decision, criteria: AcceptanceCriteria) -> list[Upgrade]:
    """Return the changes in the installed release of simgate to the parts that a decision used."""
    used_engines = {ENGINE_PREFIX + engine for runtime in decision.runtimes.values() for engine in runtime.engines}
    upgrades = upgrades_since(criteria.behaviour)
    # Criteria of format 1 do not say which engines ran, so the others are filtered out here.
    return [
        upgrade for upgrade in upgrades if upgrade.part in used_engines or not upgrade.part.startswith(ENGINE_PREFIX)
    ]


def _baseline_sha256(lineup: Lineup) -> str | None:
    return lineup.baseline.sha256 if lineup.baseline else None


def _current_runtime(workspace: WorkspaceFolder, task: str, recorded: Runtime) -> Runtime:
    """Return the task's runtime as it is today. Only a batched task has a choice of engine, and keeps its choice."""
    is_batched = tasks_of(workspace).find(task).source.is_batched
    return find_runtime(workspace, task, recorded.engine if is_batched else None)


def _runtime_changes(workspace: WorkspaceFolder, task: str, recorded: Runtime) -> Iterator[str]:
    current = _current_runtime(workspace, task, recorded)
    if current.task_sha256 != recorded.task_sha256:
        yield f"The code or the imported episodes of the task {task} have changed."
    packages = [name for name in current.changed_packages(recorded) if name != "platform"]
    if packages:
        yield f"The version of {short_list(packages)} has changed."


def _fleet_changes(
    workspace: WorkspaceFolder,
    store: EvidenceStore,
    event: DecisionEvent,
    decision: Decision,
    lineups: Lineups,
    today: date,
) -> Iterator[str]:
    """Ingest the inbox, and compare the fleet's data with what the decision had."""
    mapping_for = MappingRules(workspace.mappings).for_file
    retry = False
    ingested = ingest_files(workspace, [workspace.inbox], mapping_for, lineups.checkpoints, retry)
    baseline = lineups.baseline.name if lineups.baseline else None
    incidents = triaged_incidents(workspace, ingested.store, baseline)
    old_trials = TRIALS.read(store.verified_path(event.inputs["trials.parquet"]))
    trials = ingested.store.trials()
    old_incidents = INCIDENTS.read(store.verified_path(event.inputs["incidents.parquet"]))
    yield from _changed_rows("trial", old_trials, trials, _TRIAL_COLUMNS)
    yield from _changed_rows("incident", old_incidents, incidents, _INCIDENT_COLUMNS)

    old_summary = IngestSummary.read(ResultPaths(workspace.decisions / event.decision).ingest_summary)
    summary = summarise_ingest(workspace, ingested, incidents, lineups.checkpoints)
    if old_summary.model_dump(include=_DOUBT_FIELDS) != summary.model_dump(include=_DOUBT_FIELDS):
        yield "The quarantine, or what could not be read or attributed, or what the trials' rows say, has changed."

    yield from _expired_trials(old_trials, event, decision, today)


def _changed_rows(noun: str, old: pl.DataFrame, new: pl.DataFrame, columns: list[str]) -> Iterator[str]:
    differing_rows = set(old.select(columns).rows()) ^ set(new.select(columns).rows())
    ids = {row[0] for row in differing_rows}
    if ids:
        yield f"{count(len(ids), noun)} came in or changed: {short_list(sorted(ids), 3)}."


def _expired_trials(trials: pl.DataFrame, event: DecisionEvent, decision: Decision, today: date) -> Iterator[str]:
    """Count the candidate's trials that were recent enough for the decision, and are too old today."""
    rules = decision.settings.trials
    usable = pl.concat(usable_trials(trials, task) for task in event.tasks)
    expired = usable.filter(is_fresh(decision.date, rules), ~is_fresh(today, rules), checkpoint_sha256=event.sha256)
    if len(expired):
        max_age = count(rules.max_age_days, "day")
        yield f"{count(len(expired), 'trial')} of {event.candidate} grew older than {max_age}."
