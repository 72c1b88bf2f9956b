"""Keep the pipeline's decision: its inputs in DVC, its folder, and its signed record."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import SimgateError
from simgate.evidence import links
from simgate.evidence.history import git_state
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, append, open_ledger
from simgate.evidence.linking import links_of
from simgate.evidence.publishing import PublishResult, publish
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.evidence.store import EvidenceStore, LostEvidence, open_vault
from simgate.fleet.store import FleetStore
from simgate.gate.decision import Decision
from simgate.rollout.runtime import CodeVersion
from simgate.system.hashing import files_in, hash_file
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import atomic_folder, inside

DELIVERY = "source file"
_KINDS = {"episodes": "episode table", "trials": "trial table", "incidents": "incident table", "suite": "suite"}
_INPUTS = (
    *_KINDS,
    *("code", "earned", "failures", "fits", "growth", "hazards", "intake", "lineup", "motion", "pins", "runtime"),
    *("shipped", "soundness", "sources", "standard", "today", "training", "marks", "validity", "waivers"),
    *("adverse", "idle", "repeats"),
)
"""The history is left out, since it follows from the earlier decisions."""
_IN_FOLDER = ("decision", "lineup", "suite", "validity", "intake", "pins", "standard", "sources", "training")
_PAGES = ("report", "case", "case_page", "summary", "junit")
_PENDING = ".pending-"


@dataclass(frozen=True)
class RecordedDecision:
    decision: Decision
    files: ResultPaths
    record: str
    """The hash of its record."""
    published: PublishResult


def record(workspace: WorkspaceFolder) -> RecordedDecision:
    """The same evidence on the same day is one decision. It is recorded again where another came between."""
    decision = Decision.read(workspace.results.decision)
    if changed := [name for name, sha256 in decision.inputs.items() if hash_file(workspace.root / name) != sha256]:
        raise SimgateError(f"{changed[0]} is not the file that the gate judged. Is a stage frozen in dvc.yaml?")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        if decision.id not in ledger.decisions:
            add_decision(workspace, decision, ledger, vault)
        elif ledger.find("last").event.decision != decision.id:
            first = ledger.decisions[decision.id]
            if not ledger.believes(first):
                raise LostEvidence(
                    next(iter(ledger.left_out()), f"{first.name} is signed by a key that has been withdrawn.")
                )
            append(workspace, ledger, first.event.model_copy(update={"kept": (), "added": {}}))
        signed = ledger.of_kind(DecisionEvent)[-1]
        return RecordedDecision(
            decision, ResultPaths(workspace.decisions / decision.id), signed.sha256, publish(workspace, ledger, vault)
        )


def add_decision(workspace: WorkspaceFolder, decision: Decision, ledger: Ledger, vault: EvidenceStore) -> None:
    """The folder stays hidden until its record is written, and so is never seen without one."""
    results, pending = workspace.results, workspace.decisions / f"{_PENDING}{decision.id}"
    inputs = {(path := getattr(results, name)): (_KINDS.get(name, "result"), hash_file(path)) for name in _INPUTS}
    try:
        kept = [vault.keep(path, sha256, kind, workspace.label(path)) for path, (kind, sha256) in inputs.items()]
        for one in InputFiles.read(results.sources).files:
            kept.append(vault.keep(workspace.root / one.path, one.sha256, one.kind, one.path))
    except LostEvidence as error:
        raise SimgateError(str(error)) from error
    kept += _keep_deliveries(workspace, vault)
    shutil.rmtree(pending, ignore_errors=True)
    with atomic_folder(pending) as folder:
        for path in (getattr(results, name) for name in (*_IN_FOLDER, *_PAGES)):
            shutil.copyfile(path, folder / path.name)
        # The report links to files of the workspace, and here it lies one folder deeper.
        ResultPaths(folder).report.write_bytes(results.report.read_bytes().replace(b'<a href="../', b'<a href="../../'))
        links.LINKS.write(links_of(results), folder / links.FILE)
    code = CodeVersion.read(results.code)
    fixed = {path: sha256 for signed in ledger.of_kind(DecisionEvent) for path, sha256 in signed.event.added.items()}
    added = {name: hash_file(path) for path in _batches(workspace) if (name := workspace.label(path)) not in fixed}
    kept += _keep_batches(workspace, vault, fixed | added)
    event = DecisionEvent(
        decision=decision.id,
        candidate=decision.candidate.name,
        sha256=decision.candidate.sha256,
        tasks=tuple(decision.candidate.tasks),
        verdict=decision.verdict,
        demonstration=decision.demonstration,
        recheck=decision.recheck,
        git=git_state(workspace),
        versions={name: value for one in decision.runtimes.values() for name, value in one.versions.items()}
        | {"simgate": code.version, "simgate code": code.sha256},
        files={path.name: hash_file(path) for path in files_in(pending)},
        inputs={path.name: sha256 for path, (_, sha256) in inputs.items()},
        kept=tuple(filter(None, kept)),
        added=added,
    )
    append(workspace, ledger, event)
    pending.rename(workspace.decisions / decision.id)


def finish_pending(workspace: WorkspaceFolder) -> None:
    """After a run that was killed while it recorded."""
    if not any(workspace.decisions.glob(f"{_PENDING}*")):
        return
    with workspace.lock("ledger"):
        recorded = open_ledger(workspace).decisions
        for path in workspace.decisions.glob(f"{_PENDING}*"):
            if (name := path.name.removeprefix(_PENDING)) in recorded and not (workspace.decisions / name).exists():
                path.rename(workspace.decisions / name)
            else:
                shutil.rmtree(path)


def _batches(workspace: WorkspaceFolder) -> Iterator[Path]:
    for store in (workspace.fleet, workspace.imported):
        yield from (path for batch in sorted(store.glob("[0-9]*/")) for path in files_in(batch))


def _keep_batches(
    workspace: WorkspaceFolder, vault: EvidenceStore, hashes: dict[str, str]
) -> Iterator[StoredFile | None]:
    """Keep the files of fleet/ and imported/, so that one which is lost can be restored."""
    for path, sha256 in hashes.items():
        if sha256 not in vault.kept:
            with suppress(LostEvidence):
                yield vault.keep(workspace.root / inside(path), sha256, "batch file", path)


def _keep_deliveries(workspace: WorkspaceFolder, vault: EvidenceStore) -> Iterator[StoredFile | None]:
    """Sheets of trials and reports that are still where they were. Logs are large, and count by their hash alone."""
    for receipt in {one.source: one for one in FleetStore(workspace.fleet).receipts}.values():
        if receipt.kind != "log" and receipt.sha256 not in vault.kept:
            with suppress(LostEvidence, OSError):
                yield vault.keep(workspace.root / receipt.source, receipt.sha256, DELIVERY, receipt.source)
