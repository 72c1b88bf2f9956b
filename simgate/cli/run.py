"""The command `simgate run`, and the hidden command by which DVC starts each of its stages."""

import json
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.options import EngineOption
from simgate.cli.output import AsJson, show
from simgate.errors import SimgateError
from simgate.workspace.folder import WorkspaceFolder


def run(
    candidate: Annotated[
        str | None, typer.Option(metavar="C", help="The checkpoint to gate. Default: the candidate in params.yaml.")
    ] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Gate a checkpoint: ship, hold or insufficient.

    Ingests the inbox, runs the scenarios in simulation, weighs the episodes and the real trials, and records the
    decision with a report. Exits with 0 for ship, 10 for hold, 11 for insufficient, and 12 for a ship that rests on
    synthetic trials and so is only a demonstration.
    """
    from simgate.commands import run as commands

    show(as_json, commands.run(WorkspaceFolder.find(), candidate=candidate, engine=engine))


def stage(
    name: Annotated[str, typer.Argument(help="The stage's name.")],
    dataset: Annotated[str | None, typer.Argument(help="The dataset's name, for a stage that makes one.")] = None,
) -> None:
    """Run one stage of dvc.yaml. DVC calls this, and it is not for direct use."""
    from simgate.system.invocation import Invocation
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
        # DVC reports only that a stage failed, so the process that started DVC reads the error from this file.
        error_file = Invocation.current().error_file
        if not error_file:
            raise
        Path(error_file).write_text(json.dumps({"error": str(error), "exit_status": error.exit_status}))
        raise typer.Exit(error.exit_status) from error
