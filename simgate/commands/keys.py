"""`simgate audit key`, `trust` and `withdraw`: manage the keys whose signatures count."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import clean_signer, clean_text
from simgate.errors import InputError
from simgate.system.terminal import note
from simgate.system.text import printable
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.ledger import Ledger


def key(workspace: WorkspaceFolder | None) -> CommandOutput:
    """Show this machine's public key, which an auditor needs to verify the records that it signed."""
    from simgate.evidence import signing

    private_key = signing.signing_key(workspace.root if workspace else None)
    public_key = signing.public_key_of(private_key)
    key_id = signing.key_id(public_key)
    pem = signing.as_pem(public_key)
    private_key_path = str(signing.key_path())
    note(f"This is the key {key_id}. Its private half is in {private_key_path}")
    return CommandOutput({"id": key_id, "public_key": pem, "private_key_path": private_key_path}, [pem.strip()])


def trust(workspace: WorkspaceFolder, which: str, *, by: str | None = None, reason: str | None = None) -> CommandOutput:
    """Vouch for the key of another machine or person. Whoever trusts this machine's key then trusts that key too.

    Args:
        which: A public key's file, or the id of a key that has signed a record.
        by: The person who signs. Default: git's `user.name`.
        reason: Whose key it is. Required.
    """
    from simgate.evidence import signing
    from simgate.evidence.ledger import append_record, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import KeyTrustEvent
    from simgate.evidence.store import open_evidence_store

    reason = clean_text(reason, "--reason")
    if not reason:
        raise InputError("Say whose key it is, with --reason.")
    with workspace.lock("ledger"):
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            event = KeyTrustEvent(key=_find_key(ledger, which), by=clean_signer(by), reason=reason)
            if event.key in ledger.withdrawn_keys:
                raise InputError("That key has been withdrawn for good. Have its owner make a new one.")
            if event.key == signing.local_public_key():
                raise InputError("That is this machine's own key. Run this on a machine that is trusted already.")
            record = append_record(workspace, ledger, event)
            warnings = publish(workspace, ledger, store).messages

    key_id = signing.key_id(event.key)
    document = {"key": key_id, "record": record.sha256, "warnings": warnings}
    lines = [f"The key {key_id} is trusted. Commit ledger/{record.name}.", *warnings]
    return CommandOutput(document, map(printable, lines))


def withdraw(
    workspace: WorkspaceFolder,
    which: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    since: Annotated[int, Range(1)] | None = None,
) -> CommandOutput:
    """Withdraw a key that is lost, leaked or retired, for good. Records that it signs afterwards do not count.

    Args:
        which: A public key's file, or the id of a key in the ledger.
        by: The person who signs. Default: git's `user.name`.
        reason: Why the key is withdrawn. Required.
        since: Also void the key's earlier records, from the record with this number on.
    """
    from simgate.evidence import signing
    from simgate.evidence.ledger import append_record, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import KeyWithdrawalEvent
    from simgate.evidence.store import open_evidence_store

    reason = clean_text(reason, "--reason")
    if not reason:
        raise InputError("Say why the key is withdrawn, with --reason.")
    with workspace.lock("ledger"):
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            event = KeyWithdrawalEvent(key=_find_key(ledger, which), by=clean_signer(by), reason=reason, since=since)
            trusted_before = ledger.trusted_records()
            withdrawal = append_record(workspace, ledger, event)
            voided = [record.name for record in trusted_before if not ledger.trusts(record)]
            warnings = publish(workspace, ledger, store, repair=bool(voided)).messages

    key_id = signing.key_id(event.key)
    document = {"key": key_id, "record": withdrawal.sha256, "void": voided, "warnings": warnings}
    lines = [f"The key {key_id} is withdrawn. Commit ledger/{withdrawal.name}."]
    lines += [f"ledger/{name} no longer counts." for name in voided]
    lines += warnings
    return CommandOutput(document, map(printable, lines))


def _find_key(ledger: "Ledger", id_or_path: str) -> str:
    """Return the public key in the ledger that has this id, or else the one in the file at this path."""
    from simgate.evidence import signing
    from simgate.evidence.statements import KeyTrustEvent

    public_keys = [record.signer for record in ledger.records]
    public_keys += [record.event.key for record in ledger.of_kind(KeyTrustEvent)]
    keys_by_id = {signing.key_id(public_key): public_key for public_key in public_keys}
    return keys_by_id.get(id_or_path) or signing.read_public_key(Path(id_or_path))
