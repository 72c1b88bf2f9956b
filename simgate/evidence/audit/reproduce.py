"""Restore a decision's inputs, judge them again, and run its episodes again."""

import pkgutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from simgate.evidence.audit.changes import upgrades_in
from simgate.evidence.audit.comparison import compare
from simgate.evidence.audit.rerun import EpisodeRerun
from simgate.evidence.audit.verify import check_decision
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.evidence.store import EvidenceStore, LostEvidence
from simgate.gate.checks.check import verdict_of
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision, decide
from simgate.gate.history import History
from simgate.gate.inputs import build_standard, read_evidence
from simgate.gate.rates import with_violations
from simgate.gate.upgrades import GATE, PROVISIONAL
from simgate.rollout.behaviour import FAULT, TASK
from simgate.rollout.table import EPISODES
from simgate.system.text import count, some
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import inside


@dataclass(frozen=True)
class _Restored(WorkspaceFolder):
    interpreter: str | None = None
    address: str | None = None

    @property
    def cluster(self) -> str | None:
        """Today's, so that no token goes to a host that an old decision named."""
        return self.address

    @property
    def python(self) -> str | None:
        """This machine's, since the restored settings name one where the decision was made."""
        return self.interpreter


@dataclass
class ReproducedDecision:
    recorded: Decision
    recomputed: Decision
    """From the stored episodes."""
    rerun: Decision | None = None
    """From episodes that were run again."""
    exact: int = 0
    statistical: int = 0
    """The episodes that were compared bit for bit, and the others that were run again."""
    needs_release: str | None = None
    """The release of simgate that an exact rerun takes, where the installed one has changed what the episodes used."""
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def reproduce(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    vault: EvidenceStore,
    signed: SignedRecord[DecisionEvent],
    folder: Path,
    rerun: bool,
) -> ReproducedDecision:
    """It runs the checkpoints' and the tasks' code, so only that of a record which is trusted."""
    event = signed.event
    problems = [problem for problem in ledger.problems() if problem.subject == signed.name]
    problems += check_decision(workspace, event)
    if problems:
        raise LostEvidence("\n  ".join(["The evidence does not verify:", *(problem.text for problem in problems[:10])]))
    recorded = Decision.read(ResultPaths(workspace.decisions / event.decision).decision)
    scratch = _Restored(folder, workspace.python, workspace.cluster)
    _restore(workspace, ledger, vault, signed, scratch)
    upgrades = upgrades_in(recorded, AcceptanceCriteria.read(scratch.results.standard))
    upgraded = {upgrade.part for upgrade in upgrades}
    reproduced = ReproducedDecision(recorded, _judge(scratch, recorded, upgraded))
    reproduced.differences += _differences(recorded, reproduced.recomputed, "From the stored episodes")
    of_episodes = [upgrade for upgrade in upgrades if upgrade.part not in (GATE, PROVISIONAL)]
    if of_episodes:
        reproduced.needs_release = event.versions["simgate"]
        reproduced.notes += (f"Since this decision, {upgrade}" for upgrade in of_episodes)
        reproduced.notes.append(
            f"The episodes that this touches are not run again. An exact rerun of them needs simgate "
            f"{event.versions['simgate']} (build {event.versions['simgate code'][:12]}), which made the decision."
        )
    if rerun:
        _run_again(scratch, reproduced, upgraded)
    return reproduced


def _restore(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    vault: EvidenceStore,
    signed: SignedRecord[DecisionEvent],
    scratch: WorkspaceFolder,
) -> None:
    vault.restore((scratch.root / "results" / name, sha256) for name, sha256 in signed.event.inputs.items())
    sources = InputFiles.read(scratch.results.sources).files
    vault.restore((scratch.root / inside(source.path), source.sha256) for source in sources)
    earlier = ledger.before(signed)
    records = ledger.decisions
    past = [
        decision for decision in PastDecisions(workspace, ledger).decisions if records[decision.id].sha256 in earlier
    ]
    History(decisions=tuple(decision.as_earlier() for decision in past)).write(scratch.results.history)


def _judge(scratch: WorkspaceFolder, recorded: Decision, upgraded: Collection[str]) -> Decision:
    """Judge the episodes in `scratch` by the tasks and the versions that the decision had, and not by today's."""
    results = scratch.results
    pkgutil.resolve_name("simgate.stages.correlate:run")(scratch)
    stored = AcceptanceCriteria.read(results.standard)
    standard = build_standard(scratch).model_copy(update={"tasks": stored.tasks, "behaviour": stored.behaviour})
    standard.write(results.standard)
    decision = decide(read_evidence(scratch), scratch.settings.gate)
    if any(part.startswith((TASK, FAULT)) for part in upgraded):
        # Which range of a fault is the milder one was for the old task and fault to say. No episode bears on that.
        checks = [check for check in decision.checks if check.kind != "weakened"]
        checks += (check for check in recorded.checks if check.kind == "weakened")
        decision = decision.model_copy(update={"checks": tuple(checks), "verdict": verdict_of(checks)})
    decision.write(results.decision)
    return decision


def _differences(recorded: Decision, now: Decision, how: str, digest: bool = True) -> Iterator[str]:
    if now.label != recorded.label:
        was = {check.name: check.status for check in recorded.checks}
        moved = [f"{check.name} is {check.status}" for check in now.checks if was.get(check.name) != check.status]
        yield f"{how}, the verdict is {now.label} and not {recorded.label}: {some(moved) or 'a check is gone'}."
    if digest and now.digest != recorded.digest:
        yield f"{how}, the digest is {now.digest[:12]} and not {recorded.digest[:12]}."


def _run_again(scratch: WorkspaceFolder, reproduced: ReproducedDecision, upgraded: Collection[str]) -> None:
    settings = scratch.settings.gate
    rerun = EpisodeRerun(scratch, reproduced.recorded.runtimes, upgraded)
    reproduced.notes += rerun.notes
    if rerun.ran.is_empty():
        return
    stored = with_violations(rerun.stored, settings).with_columns(repeats=rerun.repeats)
    comparison = compare(stored, with_violations(rerun.ran, settings), settings.confidence)
    reproduced.exact = comparison.exact
    reproduced.statistical = comparison.statistical + comparison.rounded
    reproduced.differences += comparison.differences
    if comparison.rounded:
        reproduced.notes.append(
            f"{count(comparison.rounded, 'episode')} had the stored success and violation, and other numbers. "
            "They may have been stored by another kind of processor, which rounds differently."
        )
    EPISODES.write(rerun.episodes, scratch.results.episodes)
    reproduced.rerun = _judge(scratch, reproduced.recorded, upgraded)
    if not (comparison.statistical or comparison.differences or rerun.stored["error"].count()):
        reproduced.differences += _differences(
            reproduced.recorded, reproduced.rerun, "Run again", not comparison.rounded
        )
