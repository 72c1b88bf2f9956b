"""Check that the workspace's working files are still those that the last run judged."""

from collections.abc import Iterator

from simgate.errors import SimgateError
from simgate.evidence.decisions import check_folder
from simgate.evidence.input_files import InputFiles, find_input_files
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import DecisionEvent
from simgate.fleet.store import FleetStore
from simgate.gate.decision import Decision
from simgate.gate.integrity import LedgerProblem
from simgate.policies.lineup import Lineups
from simgate.system.hashing import hash_if_exists
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import safe_restore_path

_REMEDY = "Restore it, or run again if that is meant."


def check_working_files(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[LedgerProblem]:
    """Yield each checkpoint, scenario, setting, result or ingested sheet that was edited after the decision.

    That is the decision in results/, which may be an earlier one that the last run came to again. If results/ has no
    recorded decision, it is the ledger's last.
    """
    decisions = ledger.decisions
    id_in_results = _decision_in_results(workspace, ledger)
    record = decisions[id_in_results] if id_in_results in decisions else ledger.find_decision("last")
    event = record.event
    if any(check_folder(workspace, event, event.files)):
        return  # An altered folder is nothing to compare with, and another check reports it.

    yield from _check_sources(workspace, event)
    if id_in_results == event.decision:
        yield from _check_results(workspace, ledger, event)
    yield from _check_ingested_files(workspace)


def _decision_in_results(workspace: WorkspaceFolder, ledger: Ledger) -> str | None:
    """Return the id of the decision in results/. A file that cannot be read counts as an edit of the last one."""
    path = workspace.results.decision
    try:
        return Decision.read(path).id if path.is_file() else None
    except SimgateError:
        return ledger.find_decision("last").event.decision


def _check_sources(workspace: WorkspaceFolder, event: DecisionEvent) -> Iterator[LedgerProblem]:
    files = ResultPaths(workspace.decisions / event.decision)
    recorded = InputFiles.read(files.input_files)
    current = find_input_files(workspace, Lineups.read(files.lineup))
    for source, change in recorded.differences(current):
        text = f"The {source.kind} {source.path} {change} since the decision {event.decision}. {_REMEDY}"
        yield LedgerProblem(kind=source.kind, subject=source.path, text=text)


def _check_results(workspace: WorkspaceFolder, ledger: Ledger, event: DecisionEvent) -> Iterator[LedgerProblem]:
    """Check the gate's inputs and its verdict in results/. A file that is absent there is no problem."""
    files = ResultPaths(workspace.decisions / event.decision)
    verdict_path = workspace.results.decision
    expected = dict(Decision.read(files.decision).inputs)
    expected[workspace.label(verdict_path)] = event.files[verdict_path.name]
    kinds = {stored.sha256: stored.kind for record in ledger.decisions.values() for stored in record.event.kept}
    for path, sha256 in expected.items():
        actual = hash_if_exists(workspace.root / safe_restore_path(path))
        if actual is not None and actual != sha256:
            text = f"{path} is not the file that the decision {event.decision} judged. {_REMEDY}"
            yield LedgerProblem(kind=kinds.get(sha256, "result"), subject=path, text=text)


def _check_ingested_files(workspace: WorkspaceFolder) -> Iterator[LedgerProblem]:
    """Check the ingested files that are still in the workspace. Logs are not read again."""
    receipts = FleetStore(workspace.fleet).receipts
    ingested_hashes = {receipt.sha256 for receipt in receipts}
    paths = dict.fromkeys(receipt.source for receipt in receipts if receipt.kind != "log")
    for path in paths:
        actual = hash_if_exists(workspace.root / path)
        if actual and actual not in ingested_hashes:
            text = f"{path} has changed since it was ingested. {_REMEDY}"
            yield LedgerProblem(kind="source file", subject=path, text=text)
