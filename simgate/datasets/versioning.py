"""A dataset as a stage of datasets/dvc.yaml, which DVC then keeps."""

import os
from contextlib import chdir
from pathlib import Path

from simgate.datasets.choosing import SCRIPTED
from simgate.datasets.making import Made
from simgate.datasets.recipe import recipe_path
from simgate.errors import SimgateError, describe
from simgate.evidence.vault import open_repo
from simgate.tasks.own import OwnTask
from simgate.tasks.registry import TASKS
from simgate.workspace import Results, Workspace


def keep_in_dvc(workspace: Workspace, made: Made) -> str:
    """Returns DVC's hash of it. A night must not find DVC locked, so this waits for one."""
    from dvc.exceptions import DvcException

    here, name = workspace.datasets, made.card.name
    with workspace.lock("run"), open_repo(workspace) as repo, chdir(here):
        try:
            stage = repo.stage.add(
                name=name.replace(".", "_"),
                cmd=f"simgate stage dataset {name}",
                deps=sorted({os.path.relpath(path, here) for path in _inputs(workspace, made) if path.exists()}),
                outs=[name],
                force=True,
            )
            [stage] = repo.commit(f"dvc.yaml:{stage.name}", force=True, relink=False)
        except (DvcException, OSError) as error:
            cause = describe(error.__cause__ or error)
            raise SimgateError(
                f"{made.folder} is whole, and DVC could not keep it: {cause}. Mend that, and run this again."
            ) from error
    return str(stage.outs[0].hash_info.value)


def _inputs(workspace: Workspace, made: Made) -> list[Path]:
    """An upgrade is not among them, so no dataset is made again unasked."""
    chosen, recipe, task = made.plan.chosen, made.plan.chosen.recipe, TASKS[made.plan.chosen.task]
    actors = (workspace.root / one.folder for one in (chosen.checkpoint, chosen.expert) if one and one.name != SCRIPTED)
    return [
        recipe_path(workspace, made.card.name),
        *([Results(workspace.decisions / recipe.failed).suite] if recipe.failed else []),
        *([workspace.scenarios] if recipe.scenarios or not recipe.failed else []),
        *actors,
        *([task.path, *task.files.values()] if isinstance(task, OwnTask) else []),
        *([workspace.root / recipe.real.path] if recipe.real else []),
    ]
