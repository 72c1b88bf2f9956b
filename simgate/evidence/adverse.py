"""Gather, from the recorded decisions, all that stands against a candidate."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from simgate.evidence.decisions import PastDecisions
from simgate.evidence.input_files import InputFiles
from simgate.gate.adverse import (
    TRIAL_KINDS,
    AdverseRecord,
    AdverseResult,
    Circumstances,
    FailedTrials,
    OtherHold,
    StrayScenario,
    adverse_checks,
)
from simgate.gate.checks import plugins as plugin_checks
from simgate.gate.checks.adverse import result_id
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.upgrades import GATE
from simgate.gate.waivers import waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.twins import are_twins
from simgate.scenarios.library import is_scenario_file, stray_files
from simgate.scenarios.suite import Suite
from simgate.system.hashing import files_in, hash_file
from simgate.system.text import decode
from simgate.workspace.folder import WorkspaceFolder


def gather_adverse(
    workspace: WorkspaceFolder, past: PastDecisions, lineups: Lineups, sources: InputFiles
) -> AdverseRecord:
    candidate = lineups.candidate
    twins = find_twins(workspace, past, lineups, sources)
    family = {candidate.sha256, *twins}
    own = [
        decision for decision in past.decisions if decision.candidate.sha256 in family and decision.verdict != "ship"
    ]
    results: dict[str, AdverseResult] = {}
    failures: dict[str, FailedTrials] = {}
    for decision in own:
        circumstances = _circumstances(past, decision)
        of_twin = decision.candidate.sha256 != candidate.sha256
        # The first release let a copy start afresh. An upgrade takes that back only where the copy was held.
        is_excused = of_twin and circumstances.standard.behaviour[GATE] == 1
        for result in _results(decision, circumstances, candidate.tasks, of_twin):
            if result.check.status == "hold" or not is_excused:
                results.setdefault(result_id(result) + result.criterion.model_dump_json(), result)
        trials = _failed_trials(decision, circumstances.standard)
        if trials and set(decision.candidate.tasks) <= set(candidate.tasks):
            failures.setdefault(repr(trials), FailedTrials(decision=decision.id, trials=trials))
    return AdverseRecord(
        results=tuple(results.values()),
        failures=tuple(failures.values()),
        other_holds=_other_holds(past, candidate, family),
        twins=twins,
        stray_scenarios=tuple(_stray_scenarios(workspace, past.decisions)),
    )


def find_twins(
    workspace: WorkspaceFolder, past: PastDecisions, lineups: Lineups, sources: InputFiles
) -> dict[str, str]:
    """Return the names of the candidate's twins by their hashes, among the workspace's checkpoints and former ones."""
    candidate = lineups.candidate
    others = {
        checkpoint.sha256: sources.content_of(checkpoint) for task in lineups.tasks for checkpoint in task.distinct()
    }
    ours = others.pop(candidate.sha256)
    for decision in past.decisions:
        if decision.candidate.sha256 not in (candidate.sha256, *others):
            then = InputFiles.read(past.files(decision.id).sources)
            others[decision.candidate.sha256] = then.content_of(decision.candidate)
    texts = (path for path in files_in(workspace.root / candidate.folder) if path.suffix in (".py", ".sh", ".yaml"))
    code = "\n".join(decode(path.read_bytes()) for path in texts)
    return {sha256: other.checkpoint.name for sha256, other in others.items() if are_twins(ours, other, code)}


def _circumstances(past: PastDecisions, decision: Decision) -> Circumstances:
    files = past.files(decision.id)
    return Circumstances(
        Suite.read(files.suite), AcceptanceCriteria.read(files.standard), decision.baselines, decision.runtimes
    )


def _results(
    decision: Decision, circumstances: Circumstances, tasks: Sequence[str], of_twin: bool
) -> Iterator[AdverseResult]:
    checks = [check for check in decision.checks if check.task in (None, *tasks)]
    for check, criterion, cleared in adverse_checks(checks, circumstances, of_twin):
        yield AdverseResult(
            decision=decision.id,
            checkpoint=decision.candidate.name,
            checkpoint_sha256=decision.candidate.sha256,
            demonstration=decision.demonstration,
            check=check,
            criterion=criterion,
            cleared=cleared,
            scenario=circumstances.scenario_of(check),
        )


def _failed_trials(decision: Decision, standard: AcceptanceCriteria) -> dict[str, tuple[str, ...]]:
    """The first release did not say which trials had failed, so all of them stand in where any did."""
    if standard.failures is not None:
        return standard.failures
    rates = [check.rate for check in decision.checks if check.kind == "trials" and check.rate]
    has_failed = any(rate.events < rate.finished for rate in rates)
    return standard.trials if has_failed and not decision.demonstration else {}


def _other_holds(past: PastDecisions, candidate: Checkpoint, family: set[str]) -> tuple[OtherHold, ...]:
    related = [decision for decision in past.decisions if set(decision.candidate.tasks) & set(candidate.tasks)]
    since_ship = takewhile(
        lambda decision: decision.verdict != "ship" or decision.demonstration or decision.recheck, reversed(related)
    )
    holds: dict[str, OtherHold] = {}
    for decision in since_ship:
        if decision.verdict != "hold" or decision.candidate.sha256 in family:
            continue
        circumstances = _circumstances(past, decision)
        held = [
            result
            for result in _results(decision, circumstances, candidate.tasks, False)
            if result.check.status == "hold"
        ]
        on_trials = not decision.demonstration and any(result.check.kind in TRIAL_KINDS for result in held)
        entries = {result.scenario.scenario.id: result.scenario for result in held if result.scenario}
        if entries or on_trials or any(result.check.kind == plugin_checks.KIND for result in held):
            narrowed = {"entries": tuple(entries.values()), "hazards": (), "with_baseline": (), "trials": {}}
            standard = circumstances.standard.model_copy(update=narrowed | {"failures": {}})
            waivers = tuple(map(result_id, held))
            hold = OtherHold(
                decision=decision.id,
                checkpoint=decision.candidate.name,
                standard=standard,
                on_trials=on_trials,
                waivers=waivers,
            )
            holds[repr((standard, waivers))] = hold
    return tuple(holds.values())


def _stray_scenarios(workspace: WorkspaceFolder, decisions: Sequence[Decision]) -> Iterator[StrayScenario]:
    """One that a decision has named counts until a file of its name is read, so deleting it changes nothing."""
    folders = [folder for folder in (workspace.scenarios, workspace.proposals) if folder.is_dir()]
    present = {workspace.label(path): hash_file(path) for folder in folders for path in stray_files(folder)}
    for path, sha256 in present.items():
        yield StrayScenario(path=path, waiver=waiver_id("stray_scenario", path, sha256))
    read = {_first_name(path) for folder in folders for path in files_in(folder) if is_scenario_file(path)}
    named = {check.subject: check for decision in decisions for check in decision.checks if check.kind == "library"}
    for path, check in named.items():
        if path not in present and _first_name(Path(path)) not in read and check.waiver:
            yield StrayScenario(path=path, waiver=check.waiver, is_gone=True)


def _first_name(path: Path) -> str:
    return path.name.lstrip(".").partition(".")[0]
