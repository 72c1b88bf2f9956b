"""The command `simgate compare`."""

from typing import Annotated

import typer

from simgate.cli.options import EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A checkpoint, such as the baseline.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The checkpoint to compare with A.")],
    scenario: Annotated[
        list[str] | None,
        typer.Option(metavar="S", help="A scenario to run. May be repeated. Default: all that both can run."),
    ] = None,
    episodes: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="Episodes for each checkpoint in each scenario.")
    ] = 50,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Compare two checkpoints on the same seeds.

    Shows how they differ in success, violations and metrics, with a confidence interval for each difference.
    """
    from simgate.commands import compare as commands

    workspace = WorkspaceFolder.find()
    show(as_json, commands.compare(workspace, first, second, scenarios=scenario, episodes=episodes, engine=engine))
