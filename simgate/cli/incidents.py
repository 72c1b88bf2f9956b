"""The commands under `simgate incidents`."""

from typing import Annotated

import typer

from simgate.cli.options import ByOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="Review the fleet's incidents, and correct their triage.")

_ID_HELP = "An incident's id, the start of that id, or the id that it has in its source file."
IncidentsArgument = Annotated[list[str], typer.Argument(metavar="ID...", help=_ID_HELP)]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_incidents(as_json=as_json)


@app.command("list")
def list_incidents(
    mode: Annotated[str | None, typer.Option(help="List only this failure mode, such as `unclassified`.")] = None,
    robot: Annotated[str | None, typer.Option(help="List only this robot's incidents.")] = None,
    must_fix: Annotated[bool, typer.Option("--must-fix", help="List only those that must be fixed.")] = False,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out closed incidents.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Print only the latest N. --json has all.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the incidents on record, oldest first."""
    from simgate.commands import incidents as commands

    output = commands.list_incidents(
        WorkspaceFolder.find(), mode=mode, robot=robot, must_fix=must_fix, only_open=only_open, limit=limit
    )
    show(as_json, output)


@app.command("show")
def show_incident(
    incident: Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP)], as_json: AsJson = False
) -> None:
    """Show an incident, its evidence and the reasons for its triage."""
    from simgate.commands import incidents as commands

    show(as_json, commands.show(WorkspaceFolder.find(), incident))


@app.command()
def groups(
    similarity: Annotated[
        float, typer.Option(min=0, max=1, help="How alike the reports of a group must be. More gives smaller groups.")
    ] = 0.5,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out closed incidents.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Print only the largest N. --json has all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Group the reports that tell of one problem.

    This needs triage by meaning, which `meaning` in triage.yaml turns on.
    """
    from simgate.commands import incidents as commands

    show(as_json, commands.groups(WorkspaceFolder.find(), similarity=similarity, only_open=only_open, limit=limit))


@app.command()
def label(
    incidents: IncidentsArgument,
    mode: Annotated[str | None, typer.Option(help="Set the failure mode.")] = None,
    category: Annotated[str | None, typer.Option(help="Set the category of sim-to-real gap.")] = None,
    severity: Annotated[str | None, typer.Option(help="Set the severity: minor, moderate or severe.")] = None,
    must_fix: Annotated[
        bool | None,
        typer.Option(
            "--must-fix/--no-must-fix", help="Set whether it must be fixed, which gives its scenario thresholds."
        ),
    ] = None,
    reopen: Annotated[bool, typer.Option("--reopen", help="Reopen a closed incident.")] = False,
    reason: Annotated[
        str | None, typer.Option(help="The reason for the change. Needed if an incident stops being must-fix.")
    ] = None,
    by: ByOption = None,
    as_json: AsJson = False,
) -> None:
    """Correct the triage of incidents.

    A correction lasts through later ingests.
    """
    from simgate.commands import incidents as commands

    output = commands.label(
        WorkspaceFolder.find(),
        incidents,
        mode=mode,
        category=category,
        severity=severity,
        must_fix=must_fix,
        reopen=reopen,
        reason=reason,
        by=by,
    )
    show(as_json, output)


@app.command()
def close(
    incidents: IncidentsArgument,
    reason: Annotated[
        str, typer.Option(help="Why the incident needs no scenario. Decisions show this for a must-fix incident.")
    ],
    by: ByOption = None,
    as_json: AsJson = False,
) -> None:
    """Close incidents that need no scenario.

    `simgate incidents label --reopen` undoes this.
    """
    from simgate.commands import incidents as commands

    show(as_json, commands.close(WorkspaceFolder.find(), incidents, reason=reason, by=by))
