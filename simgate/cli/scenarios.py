"""simgate scenarios"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="The scenario library.", no_args_is_help=True)


@app.command("list")
def list_scenarios(as_json: AsJson = False) -> None:
    """List the library, the proposals, and the provisional scenarios for the other incidents on record."""
    from simgate.commands import scenarios as commands

    show(as_json, commands.list_scenarios(WorkspaceFolder.find()))


@app.command()
def check(as_json: AsJson = False) -> None:
    """Check every scenario file and the hazard register, and name the line of each problem."""
    from simgate.commands import scenarios as commands

    show(as_json, commands.check(WorkspaceFolder.find()))


@app.command()
def accept(
    names: Annotated[list[str] | None, typer.Argument(metavar="[PROPOSAL...]", help="Each one's id.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every proposal.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move proposals into the library, with their neighbours."""
    from simgate.commands import scenarios as commands

    show(as_json, commands.accept(WorkspaceFolder.find(), names, everything=everything))


@app.command()
def diff(
    against: Annotated[
        str, typer.Option(metavar="REVISION", help="A git commit, branch or tag, or `shipped` for the last ship.")
    ] = "HEAD",
    as_json: AsJson = False,
) -> None:
    """Compare what the suite, the settings and the trials mean. Exits 10 on a weakening that has no waiver."""
    from simgate.commands import scenarios as commands

    show(as_json, commands.diff(WorkspaceFolder.find(), against=against))


@app.command()
def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of a scenario file, for an editor."""
    from simgate.commands import scenarios as commands

    show(False, commands.schema(WorkspaceFolder.around(ours=True)))
