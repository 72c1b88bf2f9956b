"""Run the command `simgate stage NAME`, which is how dvc.yaml names a module of stages/."""

import pkgutil
from contextlib import chdir

from simgate.errors import InputError, exits_as_errors, suggest
from simgate.workspace.folder import WorkspaceFolder


def stage_names() -> list[str]:
    """Return the names of the modules in stages/."""
    package = pkgutil.resolve_name("simgate.stages")
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def run_stage(workspace: WorkspaceFolder, name: str, dataset: str | None = None) -> None:
    """Run one stage in this process, from the workspace's root."""
    if name not in stage_names():
        raise InputError(f"dvc.yaml asks for a stage '{name}' that simgate lacks. {suggest(name, stage_names())}")
    if (name == "dataset") != bool(dataset):
        raise InputError("The stage `dataset` takes a dataset's name, and no other does.")
    run = pkgutil.resolve_name(f"simgate.stages.{name}:run")
    arguments = [dataset] if dataset else []
    with chdir(workspace.root), exits_as_errors():
        run(workspace, *arguments)
