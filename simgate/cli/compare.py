"""simgate compare"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.workspace.folder import WorkspaceFolder


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A checkpoint, such as the baseline.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The one to compare with it.")],
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="S", help="Default: all that both can run. May be repeated.")
    ] = None,
    episodes: Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="In each scenario.")] = 50,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Run two checkpoints on the same seeds, and compare their success, violations and metrics."""
    from simgate.commands import compare as commands

    show(
        as_json,
        commands.compare(WorkspaceFolder.find(), first, second, scenarios=scenario, episodes=episodes, engine=engine),
    )
