"""The command `simgate risk`."""

from typing import Annotated

import typer

from simgate.cli.options import CheckpointOption, EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def risk(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="The scenario over whose distribution the probability is taken.")
    ],
    checkpoint: CheckpointOption = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="A metric that worsens as an episode nears failure, to guide the sampling. "
            "Default: the nearness to any of the task's limits.",
        ),
    ] = None,
    episodes: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="The episodes to run in all.")
    ] = 2000,
    violations: Annotated[
        bool,
        typer.Option(
            "--violations", help="Count only violations. By default an episode also fails if it does not succeed."
        ),
    ] = False,
    seed: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, help="Another number gives an independent estimate. It replaces no earlier one."
        ),
    ] = 0,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the probability of a failure that is too rare to count.

    Draws more of the episodes that come near to failing, and weights them back to the scenario's distribution. The
    estimate is stored in risks/. It goes into the safety case and can hold the checkpoint, but cannot ship it.
    """
    from simgate.commands import risk as commands

    output = commands.risk(
        WorkspaceFolder.find(),
        scenario,
        checkpoint=checkpoint,
        metric=metric,
        episodes=episodes,
        violations=violations,
        seed=seed,
        engine=engine,
    )
    show(as_json, output)
