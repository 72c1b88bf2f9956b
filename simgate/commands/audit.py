"""`simgate audit`: show, trace, verify, reproduce, export and sync the evidence behind decisions."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.commands import audit_text
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError, suggest
from simgate.system.text import count, printable
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.audit.reproduce import ReproducedDecision
    from simgate.evidence.audit.verify import Verification

FAILED_EXIT_STATUS = 10


def show(workspace: WorkspaceFolder, decision: str, *, keys: list[Path] | None = None) -> CommandOutput:
    """Show a decision and the evidence behind it. The exit status is 10 if any of that has been edited.

    Args:
        decision: The decision's id, six digits of the hash in that id, or `last`.
        keys: Trust only the public keys in these files.
    """
    from simgate.evidence.audit.show import describe_decision
    from simgate.evidence.ledger import open_ledger

    ledger = open_ledger(workspace, _read_public_keys(keys))
    description, verification = describe_decision(workspace, ledger, ledger.find_decision(decision))
    document = description | _verification_json(verification)
    lines = [*audit_text.decision_lines(description), "", *audit_text.verification_lines(verification)]
    return CommandOutput(document, lines, FAILED_EXIT_STATUS if verification.problems else 0)


def trace(workspace: WorkspaceFolder, name: str, *, kind: str | None = None) -> CommandOutput:
    """Show where an item came from and what depends on it.

    Args:
        name: The id or name of an incident, checkpoint, scenario, hazard, dataset, trial, file, episode or decision.
        kind: The kind of item, such as `scenario`, if two kinds share the name.
    """
    from simgate.evidence.audit.trace import KINDS, EvidenceTracer
    from simgate.evidence.ledger import open_ledger

    if kind and kind not in KINDS:
        raise InputError(f"--as: there is no kind '{kind}'. {suggest(kind, KINDS)}")
    evidence = EvidenceTracer(workspace, open_ledger(workspace)).trace(name.strip(), kind)
    document = {"kind": evidence.kind, "id": evidence.id, **evidence.sections}
    return CommandOutput(document, audit_text.trace_lines(evidence))


def verify(
    workspace: WorkspaceFolder | None,
    archive: Path | None = None,
    *,
    keys: list[Path] | None = None,
    local: bool = False,
    kept_only: bool = False,
) -> CommandOutput:
    """Check that no evidence has been changed: the hashes, the signatures, the ledger's chain and MLflow.

    If anything was changed, `problems` names it and the exit status is 10.

    Args:
        archive: An archive from `audit_export`. Default: this workspace.
        keys: Trust only the public keys in these files.
        local: Skip DVC's remote, the ledger's bucket and MLflow.
        kept_only: Check only the stored evidence, and allow edits to the working files since the last decision.
    """
    from simgate.evidence.audit.archive import verify_archive
    from simgate.evidence.audit.verify import verify as verify_workspace

    lines = []
    if archive:
        verification, contents = verify_archive(archive, _read_public_keys(keys))
        decision_count = len(contents.event.decisions) if contents else 0
        if contents and not verification.problems:
            lines = audit_text.archive_lines(verification, contents)
    else:
        workspace = workspace or WorkspaceFolder.find()
        check_working_files = not kept_only
        verification = verify_workspace(workspace, _read_public_keys(keys), local, check_working_files)
        decision_count = len(verification.ledger.decisions)

    document = {
        **_verification_json(verification),
        "records": len(verification.ledger.records),
        "decisions": decision_count,
        "files": verification.files_checked,
        "keys": verification.signers,
    }
    lines += audit_text.verification_lines(verification)
    return CommandOutput(document, lines, FAILED_EXIT_STATUS if verification.problems else 0)


def reproduce(
    workspace: WorkspaceFolder,
    decision: str,
    *,
    out: Path | None = None,
    no_rerun: bool = False,
    keys: list[Path] | None = None,
) -> CommandOutput:
    """Restore a past decision's inputs, run it again and compare. The exit status is 10 if the results differ.

    Args:
        decision: The decision's id, six digits of the hash in that id, or `last`.
        out: Restore the inputs in this new or empty folder, and leave them. Default: a temporary folder.
        no_rerun: Run no episodes, and only judge the stored ones again.
        keys: Trust only the public keys in these files.
    """
    from simgate.evidence.audit.reproduce import reproduce as reproduce_decision
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.store import open_evidence_store

    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out: {out} is not an empty folder, and nothing is overwritten. Name another.")
    ledger = open_ledger(workspace, _read_public_keys(keys))
    with ExitStack() as stack:
        if not out:
            out = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reproducing-", dir=workspace.state)))
        record = ledger.find_decision(decision)
        store = stack.enter_context(open_evidence_store(workspace, ledger))
        rerun = not no_rerun
        reproduction = reproduce_decision(workspace, ledger, store, record, out.resolve(), rerun)
    exit_status = FAILED_EXIT_STATUS if reproduction.differences else 0
    return CommandOutput(_reproduction_json(reproduction), audit_text.reproduction_lines(reproduction), exit_status)


def export(workspace: WorkspaceFolder, decisions: list[str] | None = None, *, out: Path | None = None) -> CommandOutput:
    """Write an archive of evidence, which an auditor can verify on another machine against a public key.

    Args:
        decisions: The decisions to export. Default: all.
        out: The archive to write. Default: a file in .simgate/exports.
    """
    from simgate.evidence import signing
    from simgate.evidence.audit import archive
    from simgate.evidence.ledger import open_ledger, witnessed_records
    from simgate.evidence.store import open_evidence_store

    if out and out.exists():
        raise InputError(f"--out: {out} exists, and nothing is overwritten.")
    with workspace.lock("ledger"):
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            if decisions:
                records = [ledger.find_decision(name) for name in decisions]
            else:
                records = [
                    *ledger.decisions.values(),
                    ledger.find_decision("last"),
                ]  # `find` raises if there is no decision.
            records = list({record.sha256: record for record in records}.values())
            default_path = workspace.state / "exports" / f"evidence-{records[-1].event.decision}.zip"
            path = (out or default_path).absolute()
            contents = archive.export(workspace, ledger, store, records, witnessed_records(workspace), path)

    # The auditor needs the founders' keys, and the archive's signer's too unless a founder has vouched for it.
    unvouched_signer = {contents.signer} - ledger.vouched_by(ledger.founding_keys)
    key_ids = sorted(map(signing.key_id, ledger.founding_keys | unvouched_signer))
    warnings = [f"It will not verify: {problem.text}" for problem in ledger.problems(contents.previous)]
    file_count = len(contents.event.members)
    size_mb = path.stat().st_size / 1e6
    document = {
        "path": str(path),
        "decisions": contents.event.decisions,
        "files": file_count,
        "keys": key_ids,
        "warnings": warnings,
    }
    lines = [
        f"Wrote {count(len(records), 'decision')} and {count(file_count, 'file')} to {path} ({size_mb:,.1f} MB).",
        f"Send the auditor the public key {' and '.join(key_ids)} separately from the archive. "
        "`simgate audit key` prints this machine's.",
        *warnings,
    ]
    return CommandOutput(document, map(printable, lines))


def sync(workspace: WorkspaceFolder) -> CommandOutput:
    """Send DVC's remote, the ledger's bucket and MLflow what they lack, and restore what was changed in MLflow."""
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.store import open_evidence_store

    with workspace.lock("ledger"):
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            published = publish(workspace, ledger, store, repair=True)

    warnings = [*published.warnings, *published.failures]
    document = {
        "ok": not published.failures,
        "remote": published.files_pushed,
        "bucket": published.records_uploaded,
        "mlflow": published.records_indexed,
        "warnings": warnings,
    }
    summary = (
        f"Sent {count(published.files_pushed, 'file')} to DVC's remote, {count(published.records_uploaded, 'record')} "
        f"to the bucket and {published.records_indexed:,} to MLflow."
    )
    exit_status = SimgateError.exit_status if published.failures else 0
    return CommandOutput(document, map(printable, [summary, *warnings]), exit_status)


def _read_public_keys(paths: list[Path] | None) -> list[str]:
    from simgate.evidence.signing import read_public_key

    return [read_public_key(path) for path in paths or ()]


def _verification_json(verification: "Verification") -> dict[str, Any]:
    return {
        "ok": not verification.problems,
        "problems": [problem.model_dump() for problem in verification.problems],
        "notes": verification.notes,
        "anchored": verification.ledger.is_anchored,
    }


def _reproduction_json(reproduction: "ReproducedDecision") -> dict[str, Any]:
    # Episodes that repeat only statistically give another digest, so the stored ones then speak for the decision.
    rerun = reproduction.rerun
    result = rerun if rerun and not reproduction.statistical_episodes else reproduction.recomputed
    summary_fields = {"id", "verdict", "digest"}
    return {
        "ok": not reproduction.differences,
        "decision": reproduction.recorded.id,
        **result.model_dump(include={"verdict", "demonstration", "digest"}),
        "recorded": reproduction.recorded.model_dump(include=summary_fields),
        "recomputed": reproduction.recomputed.model_dump(include=summary_fields),
        "rerun": rerun.model_dump(include=summary_fields) if rerun else None,
        "episodes": {"exact": reproduction.exact_episodes, "statistical": reproduction.statistical_episodes},
        "needs_release": reproduction.needs_release,
        "differences": reproduction.differences,
        "notes": reproduction.notes,
    }
