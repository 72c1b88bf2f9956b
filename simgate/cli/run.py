"""simgate run, and the stages that it has DVC start."""

import json
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.errors import SimgateError
from simgate.workspace.folder import WorkspaceFolder

EngineOption = Annotated[
    str | None, typer.Option(metavar="E", help="For batched tasks: mujoco or isaaclab. Default: params.yaml's.")
]


def run(
    candidate: Annotated[
        str | None, typer.Option(metavar="C", help="The checkpoint to gate. Default: params.yaml's.")
    ] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Run the nightly flow once, and exit with the verdict."""
    from simgate.commands import run as commands

    show(as_json, commands.run(WorkspaceFolder.find(), candidate=candidate, engine=engine))


def stage(name: str, dataset: Annotated[str | None, typer.Argument()] = None) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from simgate.system.invocation import Invocation
    from simgate.workspace.folder import WorkspaceFolder
    from simgate.workspace.pipeline.stages import run_stage
    from simgate.workspace.pipeline.template import FOLLOWED, follow_release

    try:
        workspace = WorkspaceFolder.find()
        if not dataset and follow_release(workspace.root):  # DVC has read the old file, and would go on with that.
            raise SimgateError(
                f"dvc.yaml now follows this release of simgate. Commit it and {FOLLOWED}, and run again."
            )
        run_stage(workspace, name, dataset)
    except SimgateError as error:
        if not (error_file := Invocation.current().error_file):
            raise
        Path(error_file).write_text(json.dumps({"error": str(error), "exit_status": error.exit_status}))
        raise typer.Exit(error.exit_status) from error
