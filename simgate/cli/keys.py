"""simgate audit key, trust and withdraw: whose signatures count."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simgate.cli.output import AsJson, answer
from simgate.cli.signing_off import By, Reason, said, who
from simgate.errors import InputError
from simgate.text import printable

if TYPE_CHECKING:
    from simgate.evidence.ledger import Ledger


def key(as_json: AsJson = False) -> None:
    """Print this machine's public key, for an auditor. Needs no workspace."""
    from simgate.evidence import signing
    from simgate.terminal import note
    from simgate.workspace import Workspace

    workspace = Workspace.around(ours=True)
    public = signing.public_of(signing.signing_key(workspace.root if workspace else None))
    document = {
        "id": signing.key_id(public),
        "public_key": signing.as_pem(public),
        "private_key_path": str(signing.key_path()),
    }
    note(f"The key {document['id']}, whose private half is in {document['private_key_path']}")
    answer(as_json, document, [document["public_key"].strip()])


def trust(
    which: Annotated[
        str, typer.Argument(metavar="KEY", help="A public key's file, or the id of a key that has signed a record.")
    ],
    by: By = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Vouch for another machine's or person's key, so that whoever trusts this one trusts that too."""
    from simgate.evidence import signing
    from simgate.evidence.ledger import append, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import Trusted
    from simgate.evidence.vault import open_vault
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    if not (why := said(reason, "--reason")):
        raise InputError("Say whose key it is, with --reason.")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        event = Trusted(key=_named_key(ledger, which), by=said(by, "--by") or who(None), reason=why)
        if event.key in ledger.withdrawn:
            raise InputError("That key has been withdrawn, which is for good. Have its owner make a new one.")
        if event.key == signing.own_public_key():
            raise InputError("That is this machine's own key. Run this on a machine that is trusted already.")
        signed, remarks = append(workspace, ledger, event), publish(workspace, ledger, vault).remarks
    document = {"key": signing.key_id(event.key), "record": signed.sha256, "warnings": remarks}
    answer(
        as_json,
        document,
        map(printable, [f"The key {document['key']} is trusted. Commit ledger/{signed.name}.", *remarks]),
    )


def withdraw(
    which: Annotated[str, typer.Argument(metavar="KEY", help="A public key's file, or the id of a key in the ledger.")],
    by: By = None,
    reason: Reason = None,
    since: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Its records from this number on do not count either.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Withdraw a key that is lost, leaked or retired. What it signs from now on counts for nothing."""
    from simgate.evidence import signing
    from simgate.evidence.ledger import append, open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.statements import Withdrawn
    from simgate.evidence.vault import open_vault
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    why = said(reason, "--reason")
    if not why:
        raise InputError("Say why the key is withdrawn, with --reason.")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        event = Withdrawn(key=_named_key(ledger, which), by=said(by, "--by") or who(None), reason=why, since=since)
        believed = ledger.believed()
        signed = append(workspace, ledger, event)
        void = [record.name for record in believed if not ledger.believes(record)]
        remarks = publish(workspace, ledger, vault, repair=bool(void)).remarks
    document = {"key": signing.key_id(event.key), "record": signed.sha256, "void": void, "warnings": remarks}
    lines = [f"The key {document['key']} is withdrawn. Commit ledger/{signed.name}."]
    lines += (f"ledger/{name} no longer counts." for name in void)
    answer(as_json, document, map(printable, [*lines, *remarks]))


def _named_key(ledger: "Ledger", which: str) -> str:
    from simgate.evidence import signing
    from simgate.evidence.statements import Trusted

    keys = [*(signed.signer for signed in ledger.records), *(signed.event.key for signed in ledger.of_kind(Trusted))]
    return {signing.key_id(key): key for key in keys}.get(which) or signing.read_public(Path(which))
