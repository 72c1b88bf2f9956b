"""The command `simgate waive`."""

from typing import Annotated

import typer

from simgate.cli.options import ByOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def waive(
    changes: Annotated[
        list[str],
        typer.Argument(metavar="CHANGE...", help="The ids to waive (chg-...), from a decision or `scenarios diff`."),
    ],
    by: ByOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why this is acceptable. Required.")] = None,
    against: Annotated[
        str, typer.Option(metavar="REVISION", help="The revision, if the id came from `scenarios diff --against`.")
    ] = "HEAD",
    commit: Annotated[
        bool, typer.Option(help="Commit waivers.yaml, and no other file. A waiver counts only once it is committed.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Sign a waiver for something that blocks `ship`.

    That can be a weakened suite, or an adverse result that should not count. Every later decision shows who waived it,
    and why.
    """
    from simgate.commands import waive as commands

    workspace = WorkspaceFolder.find()
    show(as_json, commands.waive(workspace, changes, by=by, reason=reason, against=against, commit=commit))
