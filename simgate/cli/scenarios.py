"""The commands under `simgate scenarios`."""

from typing import Annotated

import typer

from simgate.cli.options import ByOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="List, check and accept scenarios.", no_args_is_help=True)


@app.command("list")
def list_scenarios(as_json: AsJson = False) -> None:
    """List the scenarios in the suite.

    These are the library, the proposals, and a provisional scenario for the incidents that neither covers.
    """
    from simgate.commands import scenarios as commands

    show(as_json, commands.list_scenarios(WorkspaceFolder.find()))


@app.command()
def check(as_json: AsJson = False) -> None:
    """Check the scenario files and the hazard register.

    Names the file and line of each problem.
    """
    from simgate.commands import scenarios as commands

    show(as_json, commands.check(WorkspaceFolder.find()))


@app.command()
def accept(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[PROPOSAL...]", help="The ids of the scenarios to accept.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Move every proposal, and accept none by name.")] = False,
    by: ByOption = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the scenario will do, although the cause is not identified.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Move proposed scenarios into the library.

    `simgate expand` and `simgate search` write the proposals. Each one's neighbouring scenarios move with it.
    Where the cause of a must-fix incident is not identified, its scenario covers it only once you have named it here.
    """
    from simgate.commands import scenarios as commands

    show(as_json, commands.accept(WorkspaceFolder.find(), names, everything=everything, by=by, reason=reason))


@app.command()
def diff(
    against: Annotated[
        str,
        typer.Option(
            metavar="REVISION",
            help="What to compare with: a git commit, branch or tag, or `shipped` for the last ship.",
        ),
    ] = "HEAD",
    as_json: AsJson = False,
) -> None:
    """Find changes that make the gate weaker or stronger.

    Compares the suite, the settings and the trials with an earlier revision, by their meaning and not by their text.
    Exits with 10 if a weakening has no waiver.
    """
    from simgate.commands import scenarios as commands

    show(as_json, commands.diff(WorkspaceFolder.find(), against=against))


@app.command()
def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of a scenario file, for an editor."""
    from simgate.commands import scenarios as commands

    # The text is already JSON, so --json changes nothing.
    show(as_json=False, output=commands.schema(WorkspaceFolder.containing(must_run_simgate=True)))
