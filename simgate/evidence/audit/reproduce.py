"""Reproduce a decision: restore its inputs, judge them again, and run its episodes again."""

import pkgutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from simgate.evidence.audit.changes import upgrades_affecting
from simgate.evidence.audit.comparison import compare_episodes
from simgate.evidence.audit.rerun import EpisodeRerun
from simgate.evidence.audit.verify import check_decision_folder, require_no_problems
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.evidence.store import EvidenceStore
from simgate.gate.checks.check import verdict_of
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision, decide
from simgate.gate.history import History
from simgate.gate.inputs import build_criteria, read_evidence
from simgate.gate.rates import with_violations
from simgate.gate.upgrades import GATE_PART, PROVISIONAL_PART, Upgrade
from simgate.rollout.behaviour import FAULT_PREFIX, TASK_PREFIX
from simgate.rollout.table import EPISODES
from simgate.system.text import count, short_list
from simgate.tasks.interpreters import RecordedInterpreters
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import safe_restore_path


@dataclass
class ReproducedDecision:
    """The result of reproducing a decision. It was reproduced if there are no `differences`."""

    recorded: Decision
    recomputed: Decision
    """The decision from the stored episodes."""
    rerun: Decision | None = None
    """The decision from episodes that were run again, if any were."""
    exact_episodes: int = 0
    """The number of episodes that were run again and compared bit for bit."""
    statistical_episodes: int = 0
    """The number of other episodes that were run again."""
    needs_release: str | None = None
    """The release of simgate that an exact rerun needs, if the installed one has changed what the episodes used."""
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _RestoredWorkspace(WorkspaceFolder):
    """A scratch workspace that has a decision's files, but runs episodes where today's workspace does."""

    current_python: str | None = None
    current_cluster: str | None = None

    @property
    def cluster(self) -> str | None:
        """Today's cluster, so that no token goes to a host that an old decision named."""
        return self.current_cluster

    @property
    def python(self) -> str | None:
        """This machine's interpreter. The restored settings name one on the machine that made the decision."""
        return self.current_python


def reproduce(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    store: EvidenceStore,
    record: SignedRecord[DecisionEvent],
    folder: Path,
    rerun: bool,
) -> ReproducedDecision:
    """Restore a decision's files into the empty `folder` and judge them again. With `rerun`, run its episodes too.

    This runs the code of the checkpoints and tasks, so it raises LostEvidence unless the record is trusted and intact.
    """
    event = record.event
    problems = [problem for problem in ledger.problems() if problem.subject == record.name]
    problems += check_decision_folder(workspace, event)
    require_no_problems(problems)

    recorded = Decision.read(ResultPaths(workspace.decisions / event.decision).decision)
    scratch = _RestoredWorkspace(folder, current_python=workspace.python, current_cluster=workspace.cluster)
    _restore_files(store, event, scratch)
    _use_recorded_interpreters(scratch, workspace, recorded)
    _history_before(workspace, ledger, record).write(scratch.results.history)

    upgrades = upgrades_affecting(recorded, AcceptanceCriteria.read(scratch.results.criteria))
    upgraded_parts = {upgrade.part for upgrade in upgrades}
    recomputed = _judge(scratch, recorded, upgraded_parts)
    result = ReproducedDecision(recorded, recomputed)
    result.differences += _differences(recorded, recomputed, "From the stored episodes", compare_digests=True)
    _note_episode_upgrades(result, event, upgrades)
    if rerun:
        _rerun_and_compare(result, scratch, upgraded_parts)
    return result


def _restore_files(store: EvidenceStore, event: DecisionEvent, scratch: WorkspaceFolder) -> None:
    """Restore the stages' results, and then the checkpoints, scenarios and settings that sources.json lists."""
    store.restore((scratch.root / "results" / name, sha256) for name, sha256 in event.inputs.items())
    sources = InputFiles.read(scratch.results.input_files).files
    store.restore((scratch.root / safe_restore_path(source.path), source.sha256) for source in sources)


def _use_recorded_interpreters(scratch: WorkspaceFolder, workspace: WorkspaceFolder, recorded: Decision) -> None:
    versions = {task: runtime.versions for task, runtime in recorded.runtimes.items()}
    interpreters = RecordedInterpreters(scratch, workspace, tasks_of(workspace).named_pythons, versions)
    scratch.remember(TaskRegistry, TaskRegistry(scratch, interpreters=interpreters))


def _history_before(workspace: WorkspaceFolder, ledger: Ledger, record: SignedRecord[DecisionEvent]) -> History:
    """Return the decisions that this record follows in the chain."""
    earlier_hashes = ledger.ancestors_of(record)
    records = ledger.decisions
    earlier = []
    for decision in PastDecisions(workspace, ledger).decisions:
        if records[decision.id].sha256 in earlier_hashes:
            earlier.append(decision.as_earlier())
    return History(decisions=tuple(earlier))


def _judge(scratch: WorkspaceFolder, recorded: Decision, upgraded_parts: Collection[str]) -> Decision:
    """Judge the episodes in `scratch` by the tasks and the versions that the decision had, and not by today's."""
    results = scratch.results
    correlate = pkgutil.resolve_name("simgate.stages.correlate:run")  # The library does not import the stages.
    correlate(scratch)

    stored_criteria = AcceptanceCriteria.read(results.criteria)
    as_stored = {"tasks": stored_criteria.tasks, "behaviour": stored_criteria.behaviour}
    criteria = build_criteria(scratch).model_copy(update=as_stored)
    criteria.write(results.criteria)

    decision = decide(read_evidence(scratch), scratch.settings.gate)
    if any(part.startswith((TASK_PREFIX, FAULT_PREFIX)) for part in upgraded_parts):
        # Only the old task and fault could say which range of a fault is the milder one, so the recorded checks on a
        # weakened suite are used. No episode bears on them.
        checks = [check for check in decision.checks if check.kind != "weakened"]
        checks += [check for check in recorded.checks if check.kind == "weakened"]
        decision = decision.model_copy(update={"checks": tuple(checks), "verdict": verdict_of(checks)})
    decision.write(results.decision)
    return decision


def _differences(recorded: Decision, reproduced: Decision, lead_in: str, compare_digests: bool) -> Iterator[str]:
    if reproduced.label != recorded.label:
        old_statuses = {check.name: check.status for check in recorded.checks}
        changed_checks = [check for check in reproduced.checks if old_statuses.get(check.name) != check.status]
        why = short_list([f"{check.name} is {check.status}" for check in changed_checks]) or "a check is gone"
        yield f"{lead_in}, the verdict is {reproduced.label} and not {recorded.label}: {why}."
    if compare_digests and reproduced.digest != recorded.digest:
        yield f"{lead_in}, the digest is {reproduced.digest[:12]} and not {recorded.digest[:12]}."


def _note_episode_upgrades(result: ReproducedDecision, event: DecisionEvent, upgrades: list[Upgrade]) -> None:
    """Say which upgrades have changed how episodes run, and which release would run them as they ran."""
    episode_upgrades = [upgrade for upgrade in upgrades if upgrade.part not in (GATE_PART, PROVISIONAL_PART)]
    if not episode_upgrades:
        return
    release = event.versions["simgate"]
    build = event.versions["simgate code"][:12]
    result.needs_release = release
    result.notes += [f"Since this decision, {upgrade}" for upgrade in episode_upgrades]
    result.notes.append(
        "The episodes that this touches are not run again. An exact rerun of them needs simgate "
        f"{release} (build {build}), which made the decision."
    )


def _rerun_and_compare(result: ReproducedDecision, scratch: WorkspaceFolder, upgraded_parts: Collection[str]) -> None:
    """Run the episodes again, compare them with the stored ones, judge them, and write all that into `result`."""
    settings = scratch.settings.gate
    rerun = EpisodeRerun(scratch, result.recorded.runtimes, upgraded_parts)
    episodes = rerun.run()
    result.notes += rerun.notes
    new_episodes = rerun.new_episodes
    if new_episodes.is_empty():
        return

    stored = with_violations(rerun.stored, settings).with_columns(repeats=rerun.repeats)
    comparison = compare_episodes(stored, with_violations(new_episodes, settings), settings.confidence)
    result.exact_episodes = comparison.exact
    result.statistical_episodes = comparison.statistical + comparison.rounded
    result.differences += comparison.differences
    if comparison.rounded:
        result.notes.append(
            f"{count(comparison.rounded, 'episode')} had the stored success and violation, and other numbers. "
            "They may have been stored by another kind of processor, which rounds differently."
        )

    EPISODES.write(episodes, scratch.results.episodes)
    result.rerun = _judge(scratch, result.recorded, upgraded_parts)
    # The verdict need be the same only if each episode is. One that was stored as an error may have finished now.
    may_differ = comparison.statistical or comparison.differences or rerun.stored["error"].count()
    if not may_differ:
        compare_digests = not comparison.rounded
        result.differences += _differences(result.recorded, result.rerun, "Run again", compare_digests)
