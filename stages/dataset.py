"""Make one dataset from its recipe. The stage is in datasets/dvc.yaml."""

from simgate.datasets.making import make_dataset
from simgate.datasets.recipe import read_recipe
from simgate.terminal import note
from simgate.workspace import Workspace


def run(workspace: Workspace, name: str) -> None:
    note(make_dataset(workspace, name, read_recipe(workspace, name), replace=True, keep_recipe=False).id)
