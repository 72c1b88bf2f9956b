"""simgate waive"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.signing_off import By, Reason
from simgate.workspace.folder import WorkspaceFolder


def waive(
    changes: Annotated[
        list[str], typer.Argument(metavar="CHANGE...", help="As a decision or `scenarios diff` names it: chg-...")
    ],
    by: By = None,
    reason: Reason = None,
    against: Annotated[
        str, typer.Option(metavar="REVISION", help="For a change that `scenarios diff --against` has named.")
    ] = "HEAD",
    commit: Annotated[bool, typer.Option(help="Commit waivers.yaml, and nothing else.")] = True,
    as_json: AsJson = False,
) -> None:
    """Sign for something that stands in the way of `ship`. Every later decision shows the reason."""
    from simgate.commands import waive as commands

    show(as_json, commands.waive(WorkspaceFolder.find(), changes, by=by, reason=reason, against=against, commit=commit))
