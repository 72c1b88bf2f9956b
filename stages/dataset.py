"""Make one dataset from its recipe. The stage is in datasets/dvc.yaml."""

from simgate.datasets.making import make_dataset
from simgate.datasets.recipe import read_recipe
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder, name: str) -> None:
    note(make_dataset(workspace, name, read_recipe(workspace, name), replace=True, keep_recipe=False).id)
