"""A dataset as a stage of datasets/dvc.yaml, which DVC then keeps."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from simgate.datasets.making import ExportedDataset
from simgate.datasets.recipe import recipe_path
from simgate.datasets.resolving import SCRIPTED
from simgate.errors import SimgateError, describe
from simgate.evidence.store import open_repo
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


def keep_in_dvc(workspace: WorkspaceFolder, made: ExportedDataset) -> str:
    """Returns DVC's hash of it. A night must not find DVC locked, so this waits for one."""
    from dvc.exceptions import DvcException

    here, name = workspace.datasets, made.card.name
    deps = sorted({os.path.relpath(path, here) for path in _inputs(workspace, made) if path.exists()})
    try:
        with workspace.lock("run"), _kept_whole(here), open_repo(workspace) as repo, chdir(here):
            # Unless it persists, DVC deletes it before a stage that may then fail.
            repo.stage.add(name=name, cmd=f"simgate stage dataset {name}", deps=deps, outs_persist=[name], force=True)
            [stage] = repo.commit(f"dvc.yaml:{name}", force=True, relink=False)
    except (DvcException, OSError, sqlite3.Error) as error:
        cause = describe(error.__cause__ or error).removesuffix(".")
        raise SimgateError(
            f"{made.folder} is whole, and DVC could not keep it: {cause}. Mend that, and run this again."
        ) from error
    return str(stage.outs[0].hash_info.value)


@contextmanager
def _kept_whole(folder: Path) -> Iterator[None]:
    """DVC writes its two files in place, and one that a full disk has torn would stop the night too."""
    paths = folder / "dvc.yaml", folder / "dvc.lock"
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        before = {path: Path(shutil.copy2(path, f"{scratch}/old-{path.name}")) for path in paths if path.is_file()}
        try:
            yield
        except BaseException:
            for path in paths:
                before[path].replace(path) if path in before else path.unlink(missing_ok=True)
            raise


def _inputs(workspace: WorkspaceFolder, made: ExportedDataset) -> list[Path]:
    """An upgrade is not among them, so no dataset is made again unasked."""
    chosen, recipe, task = made.plan.chosen, made.plan.chosen.recipe, tasks_of(workspace)[made.plan.chosen.task]
    actors = (workspace.root / one.folder for one in (chosen.checkpoint, chosen.expert) if one and one.name != SCRIPTED)
    return [
        recipe_path(workspace, made.card.name),
        *([ResultPaths(workspace.decisions / recipe.failed).suite] if recipe.failed else []),
        *([workspace.scenarios] if recipe.scenarios or not recipe.failed else []),
        *actors,
        *([workspace.plugins] if workspace.plugins.is_dir() else []),
        *([task.path, *task.files.values()] if isinstance(task, WorkspaceTask) else []),
        *([workspace.root / recipe.real.path, workspace.fleet] if recipe.real else []),
    ]
