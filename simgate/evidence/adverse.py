"""Gather everything in the recorded decisions that counts against a candidate."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from simgate.evidence.decisions import PastDecisions
from simgate.evidence.input_files import InputFiles
from simgate.gate.adverse import AdverseRecord, AdverseResult, FailedTrials, OtherHold, StrayScenario, adverse_checks
from simgate.gate.checks import plugins as plugin_checks
from simgate.gate.checks.adverse import result_waiver_id
from simgate.gate.checks.check import Check
from simgate.gate.circumstances import TRIAL_KINDS, Circumstances
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.upgrades import GATE_PART
from simgate.gate.waivers import waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.twins import CheckpointContent, are_twins
from simgate.scenarios.library import is_scenario_file, stray_files
from simgate.scenarios.suite import Suite
from simgate.system.hashing import files_in, hash_file
from simgate.system.text import decode
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

_CODE_SUFFIXES = (".py", ".sh", ".yaml")


def gather_adverse(
    workspace: WorkspaceFolder, past: PastDecisions, lineups: Lineups, input_files: InputFiles
) -> AdverseRecord:
    """Collect the adverse results and failed trials of the candidate and its twins, the oldest first.

    The record also lists other candidates' holds since the last `ship`, and scenario files that are not being read.
    """
    candidate = lineups.candidate
    twins = find_twins(workspace, past, lineups, input_files)
    family = {candidate.sha256, *twins}

    # Where several decisions have the same result or the same failed trials, the oldest one is listed.
    results: dict[str, AdverseResult] = {}
    failures: dict[str, FailedTrials] = {}
    replaced_tasks: set[str] = set()
    for decision in past.decisions:
        if decision.candidate.sha256 not in family:
            continue
        replaced_tasks |= _replaced_tasks(decision.candidate, candidate)
        if decision.verdict == "ship":
            continue
        circumstances = _read_circumstances(past, decision)
        of_twin = decision.candidate.sha256 != candidate.sha256
        # The first release let a copy of a checkpoint start afresh. Of a twin's decision by that release, only the
        # holds count.
        only_holds_count = of_twin and circumstances.criteria.behaviour[GATE_PART] == 1
        for result in _adverse_results(decision, circumstances, [*candidate.tasks, *replaced_tasks], of_twin):
            if only_holds_count and result.check.status != "hold":
                continue
            key = result_waiver_id(result) + result.criterion.model_dump_json()
            results.setdefault(key, result)

        trials = _failed_trials(decision, circumstances.criteria)
        if trials and set(decision.candidate.tasks) <= set(candidate.tasks):
            failures.setdefault(repr(trials), FailedTrials(decision=decision.id, trials=trials))

    return AdverseRecord(
        results=tuple(results.values()),
        failures=tuple(failures.values()),
        other_holds=_other_holds(past, candidate, family),
        twins=twins,
        replaced_tasks=tuple(sorted(replaced_tasks)),
        stray_scenarios=tuple(_stray_scenarios(workspace, past.decisions)),
    )


def find_twins(
    workspace: WorkspaceFolder, past: PastDecisions, lineups: Lineups, input_files: InputFiles
) -> dict[str, str]:
    """Return the names of the candidate's twins by hash, among the workspace's checkpoints and past candidates.

    A twin differs from the candidate in nothing that can change an action.
    """
    candidate = lineups.candidate
    others: dict[str, CheckpointContent] = {}
    for lineup in lineups.tasks:
        for checkpoint in lineup.distinct():
            others[checkpoint.sha256] = input_files.content_of(checkpoint)
    candidate_content = others.pop(candidate.sha256)

    for decision in past.decisions:
        sha256 = decision.candidate.sha256
        if sha256 != candidate.sha256 and sha256 not in others:
            past_input_files = InputFiles.read(past.files(decision.id).input_files)
            others[sha256] = past_input_files.content_of(decision.candidate)

    code_files = [path for path in files_in(workspace.root / candidate.folder) if path.suffix in _CODE_SUFFIXES]
    code = "\n".join(decode(path.read_bytes()) for path in code_files)
    known_tasks = list(tasks_of(workspace))
    return {
        sha256: other.checkpoint.name
        for sha256, other in others.items()
        if are_twins(candidate_content, other, code, known_tasks)
    }


def _replaced_tasks(earlier: Checkpoint, candidate: Checkpoint) -> set[str]:
    """Return the tasks that a twin did and the candidate does not, if it does others. They may only be renamed."""
    if set(candidate.tasks) <= set(earlier.tasks):
        return set()
    return set(earlier.tasks) - set(candidate.tasks)


def _read_circumstances(past: PastDecisions, decision: Decision) -> Circumstances:
    files = past.files(decision.id)
    suite = Suite.read(files.suite)
    criteria = AcceptanceCriteria.read(files.criteria)
    return Circumstances(suite, criteria, decision.baselines, decision.runtimes)


def _adverse_results(
    decision: Decision, circumstances: Circumstances, tasks: Sequence[str], of_twin: bool
) -> Iterator[AdverseResult]:
    """Yield the decision's adverse results that concern one of `tasks`, or no task in particular."""
    checks = [check for check in decision.checks if not check.tasks or not set(check.tasks).isdisjoint(tasks)]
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


def _failed_trials(decision: Decision, criteria: AcceptanceCriteria) -> dict[str, tuple[str, ...]]:
    """Return the trials that had failed at the time of a decision."""
    if criteria.failures is not None:
        return criteria.failures
    # The first release did not record which trials had failed. If any did, all of them are returned.
    rates = [check.rate for check in decision.checks if check.kind == "trials" and check.rate]
    has_failed = any(rate.events < rate.finished for rate in rates)
    if has_failed and not decision.demonstration:
        return criteria.trials
    return {}


def _other_holds(past: PastDecisions, candidate: Checkpoint, family: set[str]) -> tuple[OtherHold, ...]:
    """Return the holds of checkpoints outside `family` on the candidate's tasks, back to the last real `ship`."""
    holds: dict[str, OtherHold] = {}
    for decision in reversed(past.decisions):
        if set(decision.candidate.tasks).isdisjoint(candidate.tasks):
            continue
        if decision.verdict == "ship" and not decision.demonstration and not decision.recheck:
            break
        if decision.verdict != "hold" or decision.candidate.sha256 in family:
            continue
        hold = _as_other_hold(past, decision, candidate.tasks)
        if hold is not None:
            key = repr((hold.standard, hold.waivers))
            holds[key] = hold
    return tuple(holds.values())


def _as_other_hold(past: PastDecisions, decision: Decision, tasks: Sequence[str]) -> OtherHold | None:
    """Describe a `hold` for later candidates. Return None unless a scenario, real trials or a plug-in caused it."""
    circumstances = _read_circumstances(past, decision)
    results = _adverse_results(decision, circumstances, tasks, of_twin=False)
    holding = [result for result in results if result.check.status == "hold"]

    entries = {result.scenario.scenario.id: result.scenario for result in holding if result.scenario}
    on_trials = not decision.demonstration and any(result.check.kind in TRIAL_KINDS for result in holding)
    on_plugin = any(result.check.kind == plugin_checks.KIND for result in holding)
    if not (entries or on_trials or on_plugin):
        return None

    only_these_scenarios = {
        "entries": tuple(entries.values()),
        "hazards": (),
        "with_baseline": (),
        "trials": {},
        "failures": {},
    }
    return OtherHold(
        decision=decision.id,
        checkpoint=decision.candidate.name,
        standard=circumstances.criteria.model_copy(update=only_these_scenarios),
        on_trials=on_trials,
        waivers=tuple(result_waiver_id(result) for result in holding),
    )


def _stray_scenarios(workspace: WorkspaceFolder, decisions: Sequence[Decision]) -> Iterator[StrayScenario]:
    """Yield the files that look like scenarios and are not read.

    Once a decision has named such a file, it counts until a scenario file with the same base name is read. Deleting
    it therefore changes nothing.
    """
    folders = [folder for folder in (workspace.scenarios, workspace.proposals) if folder.is_dir()]
    present = {workspace.label(path): hash_file(path) for folder in folders for path in stray_files(folder)}
    for path, sha256 in present.items():
        yield StrayScenario(path=path, waiver=waiver_id("stray_scenario", path, sha256))

    names_read = {
        _base_name(path)
        for folder in folders
        for path in files_in(folder)
        if is_scenario_file(path) and not path.is_relative_to(workspace.search_proposals)
    }
    latest_checks: dict[str, Check] = {}
    for decision in decisions:
        for check in decision.checks:
            if check.kind == "library":
                latest_checks[check.subject] = check
    for path, check in latest_checks.items():
        if path not in present and _base_name(Path(path)) not in names_read and check.waiver:
            yield StrayScenario(path=path, waiver=check.waiver, is_gone=True)


def _base_name(path: Path) -> str:
    """Return the file's name without leading dots or suffixes: `heavy` for `.heavy.yaml.bak`."""
    return path.name.lstrip(".").partition(".")[0]
