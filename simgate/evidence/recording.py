"""Record the pipeline's decision: its inputs in the evidence store, its folder, and its signed record."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import SimgateError
from simgate.evidence import links
from simgate.evidence.git_history import git_state
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, append_record, open_ledger
from simgate.evidence.linking import build_links
from simgate.evidence.publishing import PublishResult, publish
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.evidence.store import EvidenceStore, LostEvidence, open_evidence_store
from simgate.fleet.store import FleetStore
from simgate.fleet.triage import raised
from simgate.gate.decision import Decision
from simgate.rollout.runtime import CodeVersion
from simgate.system.hashing import files_in, hash_file
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import atomic_folder, remove_partial_files, safe_restore_path

INGESTED_FILE_KIND = "source file"
"""The kind of a stored file from which trials or incidents were ingested."""
_PENDING_PREFIX = ".pending-"


@dataclass(frozen=True)
class RecordedDecision:
    """A decision that is in the ledger."""

    decision: Decision
    files: ResultPaths
    """The paths in its folder."""
    record_sha256: str
    """The hash of its record."""
    published: PublishResult


def record_decision(workspace: WorkspaceFolder) -> RecordedDecision:
    """Record and publish the decision in results/.

    The same evidence on the same day is one decision. It gets a second record only if another decision came between.
    """
    decision = Decision.read(workspace.results.decision)
    changed = [name for name, sha256 in decision.inputs.items() if hash_file(workspace.root / name) != sha256]
    if changed:
        raise SimgateError(f"{changed[0]} is not the file that the gate judged. Is a stage frozen in dvc.yaml?")

    with workspace.lock("ledger"):
        remove_partial_files(workspace.decisions)  # A run that was killed while it wrote its folder leaves one.
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            if decision.id not in ledger.decisions:
                add_decision(workspace, decision, ledger, store)
            elif ledger.find_decision("last").event.decision != decision.id:
                _record_again(workspace, ledger, decision.id)
            newest_record = ledger.of_kind(DecisionEvent)[-1]
            files = ResultPaths(workspace.decisions / decision.id)
            published = publish(workspace, ledger, store)
            return RecordedDecision(decision, files, newest_record.sha256, published)


def add_decision(workspace: WorkspaceFolder, decision: Decision, ledger: Ledger, store: EvidenceStore) -> None:
    """Store a new decision's inputs, write its folder, and sign its record.

    The folder has a hidden name until the record is written, so it is never seen without one.
    """
    results = workspace.results
    pending_folder = workspace.decisions / f"{_PENDING_PREFIX}{decision.id}"
    input_hashes = {path: hash_file(path) for path in _result_inputs(results)}
    stored = _store_inputs(workspace, store, input_hashes)
    stored += _store_ingested_files(workspace, store)
    _write_folder(results, pending_folder)
    code = CodeVersion.read(results.code)

    recorded_batch_hashes = _recorded_batch_hashes(ledger)
    new_batch_hashes = _hash_new_batch_files(workspace, recorded_batch_hashes)
    stored += _store_batch_files(workspace, store, recorded_batch_hashes | new_batch_hashes)

    event = DecisionEvent(
        decision=decision.id,
        candidate=decision.candidate.name,
        sha256=decision.candidate.sha256,
        tasks=tuple(decision.candidate.tasks),
        verdict=decision.verdict,
        demonstration=decision.demonstration,
        recheck=decision.recheck,
        git=git_state(workspace),
        versions=_software_versions(decision, code),
        files={path.name: hash_file(path) for path in files_in(pending_folder)},
        inputs={path.name: sha256 for path, sha256 in input_hashes.items()},
        kept=tuple(file for file in stored if file is not None),  # None is a file that was stored before.
        added=new_batch_hashes,
    )
    append_record(workspace, ledger, event)
    pending_folder.rename(workspace.decisions / decision.id)


def finish_pending(workspace: WorkspaceFolder) -> None:
    """Clean up after a run that was killed while it recorded.

    A hidden folder gets its final name if its record was written, and is deleted otherwise.
    """
    pattern = f"{_PENDING_PREFIX}*"
    if not any(workspace.decisions.glob(pattern)):
        return
    with workspace.lock("ledger"):
        recorded = open_ledger(workspace).decisions
        for pending_folder in workspace.decisions.glob(pattern):
            decision_id = pending_folder.name.removeprefix(_PENDING_PREFIX)
            final_folder = workspace.decisions / decision_id
            if decision_id in recorded and not final_folder.exists():
                pending_folder.rename(final_folder)
            else:
                shutil.rmtree(pending_folder)


def _record_again(workspace: WorkspaceFolder, ledger: Ledger, decision_id: str) -> None:
    """Make an earlier decision the last one again. Its first record must count, since this one signs a copy of it."""
    first_record = ledger.decisions[decision_id]
    if not ledger.trusts(first_record):
        warnings = ledger.untrusted_key_warnings()
        if warnings:
            raise LostEvidence(warnings[0])
        raise LostEvidence(f"{first_record.name} is signed by a key that has been withdrawn.")
    append_record(workspace, ledger, first_record.event.model_copy(update={"kept": (), "added": {}}))


def _result_inputs(results: ResultPaths) -> list[Path]:
    """Return the stages' outputs that go into the evidence store.

    The history is left out, since it follows from the earlier decisions.
    """
    return [
        results.episodes,
        results.trials,
        results.incidents,
        results.suite,
        results.code,
        results.promoted,
        results.failures,
        results.fits,
        results.expansions,
        results.hazards,
        results.ingest_summary,
        results.lineup,
        results.motion,
        results.pins,
        results.runtime,
        results.shipped,
        results.integrity,
        results.input_files,
        results.criteria,
        results.today,
        results.training,
        results.fingerprints,
        results.validity,
        results.waivers,
        results.adverse,
        results.idle,
        results.repeats,
        results.risks,
    ]


def _folder_files(results: ResultPaths) -> list[Path]:
    """Return the stages' outputs that are copied into the decision's folder."""
    return [
        results.decision,
        results.lineup,
        results.suite,
        results.validity,
        results.ingest_summary,
        results.pins,
        results.criteria,
        results.input_files,
        results.training,
        results.report,
        results.safety_case,
        results.safety_case_page,
        results.summary,
        results.junit,
    ]


def _write_folder(results: ResultPaths, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    with atomic_folder(destination) as folder:
        for path in _folder_files(results):
            shutil.copyfile(path, folder / path.name)
        # The report links to files of the workspace, and here it lies one folder deeper.
        report = results.report.read_bytes().replace(b'<a href="../', b'<a href="../../')
        ResultPaths(folder).report.write_bytes(report)
        links.LINKS.write(build_links(results), folder / links.FILE)


def _store_inputs(
    workspace: WorkspaceFolder, store: EvidenceStore, input_hashes: dict[Path, str]
) -> list[StoredFile | None]:
    """Store the stages' outputs, and the workspace's files that they were made from."""
    results = workspace.results
    kinds = {
        results.episodes: "episode table",
        results.trials: "trial table",
        results.incidents: "incident table",
        results.suite: "suite",
    }
    stored = []
    try:
        for path, sha256 in input_hashes.items():
            stored.append(store.add(path, sha256, kind=kinds.get(path, "result"), label=workspace.label(path)))
        for file in InputFiles.read(results.input_files).files:
            stored.append(store.add(workspace.root / file.path, file.sha256, kind=file.kind, label=file.path))
    except LostEvidence as error:
        # A file that changed during the run was never evidence, so this must not exit as lost evidence does.
        raise SimgateError(str(error)) from error
    return stored


def _store_ingested_files(workspace: WorkspaceFolder, store: EvidenceStore) -> Iterator[StoredFile | None]:
    """Store the trial sheets and incident reports that are still where they were ingested from.

    Logs are large, so they count by their hash alone.
    """
    latest_receipts = {receipt.source: receipt for receipt in FleetStore(workspace.fleet).receipts}
    for receipt in latest_receipts.values():
        if receipt.kind != "log" and receipt.sha256 not in store.stored_files:
            with suppress(LostEvidence, OSError):
                yield store.add(
                    workspace.root / receipt.source, receipt.sha256, kind=INGESTED_FILE_KIND, label=receipt.source
                )


def _recorded_batch_hashes(ledger: Ledger) -> dict[str, str]:
    """Return the hashes that earlier decisions recorded for the files of fleet/ and imported/, by path."""
    hashes: dict[str, str] = {}
    for earlier in ledger.of_kind(DecisionEvent):
        hashes.update(earlier.event.added)
    return hashes


def _hash_new_batch_files(workspace: WorkspaceFolder, recorded_hashes: dict[str, str]) -> dict[str, str]:
    hashes = {}
    for folder in (workspace.fleet, workspace.imported):
        for batch in sorted([*folder.glob("[0-9]*/"), *folder.glob(f"{raised.FOLDER}/")]):
            for path in files_in(batch):
                label = workspace.label(path)
                if label not in recorded_hashes:
                    hashes[label] = hash_file(path)
    return hashes


def _store_batch_files(
    workspace: WorkspaceFolder, store: EvidenceStore, hashes: dict[str, str]
) -> Iterator[StoredFile | None]:
    """Store the files of fleet/ and imported/, so that one which is lost can be restored."""
    for path, sha256 in hashes.items():
        if sha256 not in store.stored_files:
            with suppress(LostEvidence):
                yield store.add(workspace.root / safe_restore_path(path), sha256, kind="batch file", label=path)


def _software_versions(decision: Decision, code: CodeVersion) -> dict[str, str]:
    versions: dict[str, str] = {}
    for runtime in decision.runtimes.values():
        versions.update(runtime.versions)
    versions["simgate"] = code.version
    versions["simgate code"] = code.sha256
    return versions
