"""What `simgate audit` does."""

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
    from simgate.evidence.audit.verify import Verification

FAILED_EXIT_STATUS = 10


def _trusted(keys: list[Path] | None) -> list[str]:
    from simgate.evidence.signing import read_public

    return [read_public(path) for path in keys or ()]


def _result(found: "Verification") -> dict[str, Any]:
    return {
        "ok": not found.problems,
        "problems": [one.model_dump() for one in found.problems],
        "notes": found.notes,
        "anchored": found.ledger.anchored,
    }


def show(workspace: WorkspaceFolder, decision: str, *, keys: list[Path] | None = None) -> CommandOutput:
    """Show a verdict and all that it rested on. Exits 10 if that has been edited."""
    from simgate.evidence.audit.show import describe_decision
    from simgate.evidence.ledger import open_ledger

    ledger = open_ledger(workspace, _trusted(keys))
    document, found = describe_decision(workspace, ledger, ledger.find(decision))
    return CommandOutput(
        document | _result(found),
        [*audit_text.decision(document), "", *audit_text.verified(found)],
        FAILED_EXIT_STATUS if found.problems else 0,
    )


def trace(workspace: WorkspaceFolder, name: str, *, kind: str | None = None) -> CommandOutput:
    """Follow one thing to all that it came from, and all that rests on it."""
    from simgate.evidence.audit.trace import KINDS, EvidenceTracer
    from simgate.evidence.ledger import open_ledger

    if kind and kind not in KINDS:
        raise InputError(f"--as: there is no kind '{kind}'. {suggest(kind, KINDS)}")
    found = EvidenceTracer(workspace, open_ledger(workspace)).trace(name.strip(), kind)
    return CommandOutput({"kind": found.kind, "id": found.id, **found.found}, audit_text.trace(found))


def verify(
    workspace: WorkspaceFolder | None,
    archive: Path | None = None,
    *,
    keys: list[Path] | None = None,
    local: bool = False,
    kept_only: bool = False,
) -> CommandOutput:
    """Check the hashes, the signatures, the chain and MLflow. Exits 10, and names what was changed."""
    from simgate.evidence.audit import verify as checking
    from simgate.evidence.audit.archive import verify_archive

    if archive:
        found, contents = verify_archive(archive, _trusted(keys))
        held = contents.event.decisions if contents else ()
        lines = audit_text.archive(found, contents) if contents and not found.problems else []
    else:
        found, lines = checking.verify(workspace or WorkspaceFolder.find(), _trusted(keys), local, not kept_only), []
        held = tuple(found.ledger.decisions)
    counts = {"records": len(found.ledger.records), "decisions": len(held), "files": found.files, "keys": found.signers}
    return CommandOutput(
        _result(found) | counts, [*lines, *audit_text.verified(found)], FAILED_EXIT_STATUS if found.problems else 0
    )


def reproduce(
    workspace: WorkspaceFolder,
    decision: str,
    *,
    out: Path | None = None,
    no_rerun: bool = False,
    keys: list[Path] | None = None,
) -> CommandOutput:
    """Restore a decision's inputs, run it again and compare. Exits 10 if it comes out otherwise."""
    from simgate.evidence.audit import reproduce as reproducing
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.store import open_vault

    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out: {out} is no empty folder, and nothing is overwritten.")
    ledger = open_ledger(workspace, _trusted(keys))
    with ExitStack() as stack:
        folder = out or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="reproducing-", dir=workspace.state))
        )
        signed, vault = ledger.find(decision), stack.enter_context(open_vault(workspace, ledger))
        found = reproducing.reproduce(workspace, ledger, vault, signed, folder.resolve(), not no_rerun)
    last, outcome = (
        found.rerun if found.rerun and not found.statistical else found.recomputed,
        {"id", "verdict", "digest"},
    )
    document = {
        "ok": not found.differences,
        "decision": found.recorded.id,
        **last.model_dump(include={"verdict", "demonstration", "digest"}),
        **{
            name: (one := getattr(found, name)) and one.model_dump(include=outcome)
            for name in ("recorded", "recomputed", "rerun")
        },
        "episodes": {"exact": found.exact, "statistical": found.statistical},
        "needs_release": found.needs_release,
        "differences": found.differences,
        "notes": found.notes,
    }
    return CommandOutput(document, audit_text.reproduced(found), FAILED_EXIT_STATUS if found.differences else 0)


def export(workspace: WorkspaceFolder, decisions: list[str] | None = None, *, out: Path | None = None) -> CommandOutput:
    """Write one archive that verifies on another machine, against a public key."""
    from simgate.evidence import signing
    from simgate.evidence.audit import archive
    from simgate.evidence.ledger import open_ledger, witnessed
    from simgate.evidence.store import open_vault

    if out and out.exists():
        raise InputError(f"--out: {out} exists, and nothing is overwritten.")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        found = (
            [ledger.find(name) for name in decisions]
            if decisions
            else [*ledger.decisions.values(), ledger.find("last")]
        )
        chosen = list({one.sha256: one for one in found}.values())
        path = (out or workspace.state / "exports" / f"evidence-{chosen[-1].event.decision}.zip").absolute()
        signed = archive.export(workspace, ledger, vault, chosen, witnessed(workspace), path)
    keys = sorted(map(signing.key_id, ledger.founders | ({signed.signer} - ledger.vouched_by(ledger.founders))))
    warnings = [f"It will not verify: {one.text}" for one in ledger.problems(signed.previous)]
    document = {
        "path": str(path),
        "decisions": signed.event.decisions,
        "files": len(signed.event.members),
        "keys": keys,
        "warnings": warnings,
    }
    lines = [
        f"Wrote {count(len(chosen), 'decision')} and {count(len(signed.event.members), 'file')} "
        f"to {path} ({path.stat().st_size / 1e6:,.1f} MB).",
        f"The auditor needs the public key {' and '.join(keys)} by another way. "
        "`simgate audit key` prints this machine's.",
    ]
    return CommandOutput(document, map(printable, [*lines, *warnings]))


def sync(workspace: WorkspaceFolder) -> CommandOutput:
    """Bring DVC's remote, the bucket and MLflow up to the ledger, and put back what was changed in MLflow."""
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.store import open_vault

    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        done = publish(workspace, ledger, vault, repair=True)
    line = (
        f"Sent {count(done.files, 'file')} to DVC's remote, {count(done.records, 'record')} "
        f"to the bucket and {done.indexed:,} to MLflow."
    )
    document = {"ok": not done.behind, "remote": done.files, "bucket": done.records, "mlflow": done.indexed}
    return CommandOutput(
        document | {"warnings": [*done.warnings, *done.behind]},
        map(printable, [line, *done.warnings, *done.behind]),
        SimgateError.exit_status if done.behind else 0,
    )
