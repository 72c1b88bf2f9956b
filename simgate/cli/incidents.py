"""simgate incidents"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.signing_off import By
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="See the incidents on record, and correct their triage.")
Ids = Annotated[
    list[str], typer.Argument(metavar="ID...", help="An incident's id, the start of one, or its file's own id.")
]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_incidents(as_json=as_json)


@app.command("list")
def list_incidents(
    mode: Annotated[str | None, typer.Option(help="Only this failure mode, such as unclassified.")] = None,
    robot: Annotated[str | None, typer.Option(help="Only this robot.")] = None,
    must_fix: Annotated[bool, typer.Option("--must-fix", help="Only those that must be fixed.")] = False,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out the closed ones.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The latest N are printed. --json has all.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List them, the oldest first."""
    from simgate.commands import incidents as commands

    show(
        as_json,
        commands.list_incidents(
            WorkspaceFolder.find(), mode=mode, robot=robot, must_fix=must_fix, only_open=only_open, limit=limit
        ),
    )


@app.command("show")
def show_incident(incident: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show one, with its evidence and why it was triaged so."""
    from simgate.commands import incidents as commands

    show(as_json, commands.show(WorkspaceFolder.find(), incident))


@app.command()
def label(
    incidents: Ids,
    mode: Annotated[str | None, typer.Option(help="The failure mode.")] = None,
    category: Annotated[str | None, typer.Option(help="The gap category.")] = None,
    severity: Annotated[str | None, typer.Option(help="minor, moderate or severe.")] = None,
    must_fix: Annotated[
        bool | None, typer.Option("--must-fix/--no-must-fix", help="Give its scenario thresholds.")
    ] = None,
    reopen: Annotated[bool, typer.Option("--reopen", help="Undo `close`.")] = False,
    reason: Annotated[str | None, typer.Option(help="Needed to mark down a must-fix incident.")] = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Correct the triage of incidents. That lasts through later ingests."""
    from simgate.commands import incidents as commands

    show(
        as_json,
        commands.label(
            WorkspaceFolder.find(),
            incidents,
            mode=mode,
            category=category,
            severity=severity,
            must_fix=must_fix,
            reopen=reopen,
            reason=reason,
            by=by,
        ),
    )


@app.command()
def close(
    incidents: Ids,
    reason: Annotated[str, typer.Option(help="Why it needs no scenario. A decision shows it for a must-fix one.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Close incidents, so that they make no scenario."""
    from simgate.commands import incidents as commands

    show(as_json, commands.close(WorkspaceFolder.find(), incidents, reason=reason, by=by))
