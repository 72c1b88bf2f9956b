"""The commands `simgate audit key`, `trust` and `withdraw`, which decide whose signatures count."""

from typing import Annotated

import typer

from simgate.cli.options import ByOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def key(as_json: AsJson = False) -> None:
    """Print this machine's public key.

    An auditor needs it to verify the records that this machine signed. This command needs no workspace.
    """
    from simgate.commands import keys as commands

    show(as_json, commands.key(WorkspaceFolder.containing(must_run_simgate=True)))


def trust(
    which: Annotated[
        str, typer.Argument(metavar="KEY", help="A public key's file, or the id of a key that has signed a record.")
    ],
    by: ByOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Whose key it is. Required.")] = None,
    as_json: AsJson = False,
) -> None:
    """Vouch for the key of another machine or person.

    Whoever trusts this machine's key then trusts that key too.
    """
    from simgate.commands import keys as commands

    show(as_json, commands.trust(WorkspaceFolder.find(), which, by=by, reason=reason))


def withdraw(
    which: Annotated[str, typer.Argument(metavar="KEY", help="A public key's file, or the id of a key in the ledger.")],
    by: ByOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why the key is withdrawn. Required.")] = None,
    since: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Also void the key's earlier records, from record N on.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Withdraw a key that is lost, leaked or retired.

    Records that the key signs afterwards do not count. A withdrawal cannot be undone.
    """
    from simgate.commands import keys as commands

    show(as_json, commands.withdraw(WorkspaceFolder.find(), which, by=by, reason=reason, since=since))
