"""Options and arguments that several commands share."""

from typing import Annotated

import typer

DecisionArgument = Annotated[
    str, typer.Argument(metavar="DECISION", help="The decision's id, six digits of the hash in that id, or `last`.")
]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="The person who signs. Default: git's user.name.")]
EngineOption = Annotated[
    str | None,
    typer.Option(
        metavar="E", help="The engine for batched tasks: mujoco or isaaclab. Default: the one in params.yaml."
    ),
]
CheckpointOption = Annotated[
    str | None, typer.Option(metavar="C", help="The checkpoint to run. Default: the candidate.")
]
SetFaultOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="FAULT.QUANTITY=VALUE", help="Add a fault, or change one of its values. May be repeated."
    ),
]
