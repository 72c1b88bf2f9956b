"""Make one dataset from its recipe. The stage is in datasets/dvc.yaml."""

from simgate.datasets.export import make_dataset
from simgate.datasets.recipe import read_recipe
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder, name: str) -> None:
    """Make the dataset `name`, in place of any earlier one, and print its id."""
    recipe = read_recipe(workspace, name)
    dataset = make_dataset(workspace, name, recipe, replace=True, save_recipe=False)
    note(dataset.id)
