"""The command `simgate approve`."""

from typing import Annotated

import typer

from simgate.cli.options import ByOption, DecisionArgument
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def approve(
    decision: DecisionArgument,
    by: ByOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="The reason to put on record.")] = None,
    override: Annotated[
        bool, typer.Option("--override", help="Approve a decision that did not ship. The override stays on record.")
    ] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take back the decision's approval.")] = False,
    as_json: AsJson = False,
) -> None:
    """Approve a decision's checkpoint for production.

    The approval is a signed record in the ledger, and moves the alias `production` to the checkpoint.
    """
    from simgate.commands import approve as commands

    workspace = WorkspaceFolder.find()
    output = commands.approve(workspace, decision, by=by, reason=reason, override=override, revoke=revoke)
    show(as_json, output)
