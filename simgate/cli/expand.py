"""The command `simgate expand`."""

from typing import Annotated

import typer

from simgate.cli.options import EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def expand(
    incidents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INCIDENT...]",
            help="The ids of the incidents. Default: the open ones that have no scenario and no earlier search.",
        ),
    ] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Turn incidents from the fleet into scenarios.

    Finds the faults that explain each incident, and proposes a scenario with them. The cause is `identified` if a log
    singles it out, `consistent` if it only makes the same failure, and `unexplained` if no plausible fault fits.
    `simgate scenarios accept` then moves a proposal into the library.
    """
    from simgate.commands import expand as commands

    show(as_json, commands.expand(WorkspaceFolder.find(), incidents, engine=engine))
