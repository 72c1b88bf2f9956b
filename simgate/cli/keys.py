"""simgate audit key, trust and withdraw: whose signatures count."""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.signing_off import By, Reason
from simgate.workspace.folder import WorkspaceFolder


def key(as_json: AsJson = False) -> None:
    """Print this machine's public key, for an auditor. Needs no workspace."""
    from simgate.commands import keys as commands

    show(as_json, commands.key(WorkspaceFolder.around(ours=True)))


def trust(
    which: Annotated[
        str, typer.Argument(metavar="KEY", help="A public key's file, or the id of a key that has signed a record.")
    ],
    by: By = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Vouch for another machine's or person's key, so that whoever trusts this one trusts that too."""
    from simgate.commands import keys as commands

    show(as_json, commands.trust(WorkspaceFolder.find(), which, by=by, reason=reason))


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
    from simgate.commands import keys as commands

    show(as_json, commands.withdraw(WorkspaceFolder.find(), which, by=by, reason=reason, since=since))
