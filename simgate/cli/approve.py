"""simgate approve"""

from typing import Annotated

import typer

from simgate.cli.audit import DecisionArgument
from simgate.cli.output import AsJson, show
from simgate.cli.signing_off import By, Reason
from simgate.workspace.folder import WorkspaceFolder


def approve(
    decision: DecisionArgument,
    by: By = None,
    reason: Reason = None,
    override: Annotated[bool, typer.Option("--override", help="Though it did not ship. It stays visible.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take its approval back.")] = False,
    as_json: AsJson = False,
) -> None:
    """Sign a decision off, which moves the alias `production`."""
    from simgate.commands import approve as commands

    show(
        as_json,
        commands.approve(WorkspaceFolder.find(), decision, by=by, reason=reason, override=override, revoke=revoke),
    )
