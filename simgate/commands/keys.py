"""What `simgate audit key` does."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import said, who
from simgate.errors import InputError
from simgate.system.text import printable
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.ledger import Ledger


def key(workspace: WorkspaceFolder | None) -> CommandOutput:
    """Print this machine's public key, for an auditor. Needs no workspace."""
    from simgate.evidence import signing
    from simgate.system.terminal import note

    public = signing.public_of(signing.signing_key(workspace.root if workspace else None))
    document = {
        "id": signing.key_id(public),
        "public_key": signing.as_pem(public),
        "private_key_path": str(signing.key_path()),
    }
    note(f"The key {document['id']}, whose private half is in {document['private_key_path']}")
    return CommandOutput(document, [document["public_key"].strip()])


def trust(workspace: WorkspaceFolder, which: str, *, by: str | None = None, reason: str | None = None) -> CommandOutput:
    """Vouch for another machine's or person's key, so that whoever trusts this one trusts that too."""
    from simgate.evidence import signing
    from simgate.evidence.ledger import append, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import KeyTrustEvent
    from simgate.evidence.store import open_vault

    if not (why := said(reason, "--reason")):
        raise InputError("Say whose key it is, with --reason.")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        event = KeyTrustEvent(key=_named_key(ledger, which), by=said(by, "--by") or who(None), reason=why)
        if event.key in ledger.withdrawn:
            raise InputError("That key has been withdrawn, which is for good. Have its owner make a new one.")
        if event.key == signing.own_public_key():
            raise InputError("That is this machine's own key. Run this on a machine that is trusted already.")
        signed, remarks = append(workspace, ledger, event), publish(workspace, ledger, vault).remarks
    document = {"key": signing.key_id(event.key), "record": signed.sha256, "warnings": remarks}
    return CommandOutput(
        document,
        map(printable, [f"The key {document['key']} is trusted. Commit ledger/{signed.name}.", *remarks]),
    )


def withdraw(
    workspace: WorkspaceFolder,
    which: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    since: Annotated[int, Interval(ge=1)] | None = None,
) -> CommandOutput:
    """Withdraw a key that is lost, leaked or retired. What it signs from now on counts for nothing."""
    from simgate.evidence import signing
    from simgate.evidence.ledger import append, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import KeyWithdrawalEvent
    from simgate.evidence.store import open_vault

    why = said(reason, "--reason")
    if not why:
        raise InputError("Say why the key is withdrawn, with --reason.")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        event = KeyWithdrawalEvent(
            key=_named_key(ledger, which), by=said(by, "--by") or who(None), reason=why, since=since
        )
        believed = ledger.believed()
        signed = append(workspace, ledger, event)
        void = [record.name for record in believed if not ledger.believes(record)]
        remarks = publish(workspace, ledger, vault, repair=bool(void)).remarks
    document = {"key": signing.key_id(event.key), "record": signed.sha256, "void": void, "warnings": remarks}
    lines = [f"The key {document['key']} is withdrawn. Commit ledger/{signed.name}."]
    lines += (f"ledger/{name} no longer counts." for name in void)
    return CommandOutput(document, map(printable, [*lines, *remarks]))


def _named_key(ledger: "Ledger", which: str) -> str:
    from simgate.evidence import signing
    from simgate.evidence.statements import KeyTrustEvent

    keys = [
        *(signed.signer for signed in ledger.records),
        *(signed.event.key for signed in ledger.of_kind(KeyTrustEvent)),
    ]
    return {signing.key_id(key): key for key in keys}.get(which) or signing.read_public(Path(which))
