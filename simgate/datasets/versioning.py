"""Version a dataset with DVC, as a stage of datasets/dvc.yaml."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from simgate.datasets.experts import SCRIPTED
from simgate.datasets.export import ExportedDataset
from simgate.datasets.recipe import recipe_path
from simgate.errors import SimgateError, describe_error
from simgate.evidence.store import open_dvc_repo
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


def commit_to_dvc(workspace: WorkspaceFolder, dataset: ExportedDataset) -> str:
    """Add the dataset's stage, commit its folder to DVC, and return DVC's hash of it.

    A nightly run must not find DVC locked, so this takes the run's lock and waits for one that is in progress.
    """
    from dvc.exceptions import DvcException

    folder = workspace.datasets
    name = dataset.card.name
    deps = sorted({os.path.relpath(path, folder) for path in _stage_inputs(workspace, dataset) if path.exists()})
    try:
        with (
            workspace.lock("run"),
            _restore_dvc_files_on_error(folder),
            open_dvc_repo(workspace) as repo,
            chdir(folder),
        ):
            # Unless the output persists, DVC deletes it before running a stage that may then fail.
            repo.stage.add(name=name, cmd=f"simgate stage dataset {name}", deps=deps, outs_persist=[name], force=True)
            [stage] = repo.commit(f"dvc.yaml:{name}", force=True, relink=False)
    except (DvcException, OSError, sqlite3.Error) as error:
        cause = describe_error(error.__cause__ or error).removesuffix(".")
        raise SimgateError(
            f"{dataset.folder} is whole, and DVC could not keep it: {cause}. Fix that, and run this again."
        ) from error
    return str(stage.outs[0].hash_info.value)


@contextmanager
def _restore_dvc_files_on_error(folder: Path) -> Iterator[None]:
    """Put dvc.yaml and dvc.lock back as they were if the block fails.

    DVC writes them in place, and one that a full disk has cut short would stop the nightly run too.
    """
    paths = (folder / "dvc.yaml", folder / "dvc.lock")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        backups = {}
        for path in paths:
            if path.is_file():
                backups[path] = Path(scratch) / f"old-{path.name}"
                shutil.copy2(path, backups[path])
        try:
            yield
        except BaseException:
            for path in paths:
                if path in backups:
                    backups[path].replace(path)
                else:
                    path.unlink(missing_ok=True)
            raise


def _stage_inputs(workspace: WorkspaceFolder, dataset: ExportedDataset) -> list[Path]:
    """Return the paths whose change makes DVC export the dataset again.

    simgate's own version is not an input, so an upgrade remakes no dataset unasked.
    """
    resolved = dataset.plan.resolved
    recipe = resolved.recipe
    inputs = [recipe_path(workspace, dataset.card.name)]
    if recipe.failed:
        inputs.append(ResultPaths(workspace.decisions / recipe.failed).suite)
    if recipe.scenarios or not recipe.failed:
        inputs.append(workspace.scenarios)
    for task in resolved.tasks:
        for policy in (task.checkpoint, task.expert):
            if policy and policy.name != SCRIPTED:
                inputs.append(workspace.root / policy.folder)
        if isinstance(task.task, WorkspaceTask):
            inputs += [task.task.path, *task.task.files.values()]
    if workspace.plugins.is_dir():
        inputs.append(workspace.plugins)
    if recipe.real:
        inputs += [workspace.root / recipe.real.path, workspace.fleet]
    return inputs
