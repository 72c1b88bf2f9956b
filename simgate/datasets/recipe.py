"""A recipe says what a dataset is made from. It is saved in datasets/recipes/NAME.yaml, for its DVC stage to read."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from simgate.errors import InputError
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem, as_list
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import MAX_EPISODES, Count, Share

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
ImageKind = Literal["rgb", "depth", "segmentation", "boxes"]
LeRobotVersion = Annotated[
    Literal["v3.0", "v2.1"], BeforeValidator(lambda version: f"v{str(version).removeprefix('v')}")
]
ALL_FAULTS = "all"
NONE = "none"
"""The value of `checkpoint` or `expert` that asks for there to be none."""

_RESERVED_NAMES = ("cards", "recipes")
_KEYS_ONLY_FOR_EPISODES = ("expert", "drive", "pairs", "only_good", "images", "lerobot", "lossy", "prompt", "real")
_MAX_DRAWS = 100_000


class RealDataSource(Document):
    """A recorded LeRobot dataset whose episodes are mixed in with the synthetic ones."""

    path: str
    """Its folder, from the workspace's root."""
    share: float = Field(gt=0.0, lt=1.0)
    """The share of the exported episodes that are real."""
    units: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The recording's units, by observation. For `action` it is the mode."""
    in_order: bool = False
    """Whether its values are the synthetic ones in the same order, though under other names."""
    cameras: dict[str, str] = {}  # noqa: RUF012
    """The recording's name for each camera, by the synthetic name."""
    check_sizes: bool = True
    """Whether to refuse values whose magnitude suggests another unit."""


class Recipe(Document):
    """The options of an export. docs/datasets.md explains each."""

    format: Literal[1] = 1
    kind: Literal["episodes", "randomisation"] = "episodes"
    task: str | tuple[str, ...] | None = None
    """One or more selectors: a task's name, a binding of many tasks, or a glob pattern."""
    scenarios: Names = ()
    failed: str | None = None
    """A decision, whose failed scenarios are used."""
    checkpoint: str | None = None
    expert: str | None = None
    drive: Literal["expert", "checkpoint"] | None = None
    episodes: Count = 500
    edge: Share = 0.5
    """The share of the draws that lie near the checkpoint's failure boundary."""
    pairs: str | None = None
    """The fault that each episode's twin lacks, or ALL_FAULTS."""
    only_good: bool = False
    observations: Names = ()
    images: Annotated[tuple[ImageKind, ...], BeforeValidator(as_list)] = ()
    lerobot: LeRobotVersion = "v3.0"
    """The version of LeRobot's format. openpi and GR00T need v2.1."""
    lossy: bool = False
    coco_every: int = Field(default=5, ge=1)
    prompt: str | None = None
    instructions: bool = False
    """Whether a built-in task's episodes are labelled with its instruction. Earlier recipes have its name."""
    real: RealDataSource | None = None
    seed: int = 0
    engine: str | None = None

    @model_validator(mode="after")
    def _check_keys_agree(self) -> "Recipe":
        if self.pairs and self.episodes % 2:
            raise KeyProblem(["episodes"], f"found {self.episodes}, and pairs take an even number.")
        if self.real:
            total = round(self.episodes / (1 - self.real.share))
            if total > MAX_EPISODES:
                raise KeyProblem(["real", "share"], f"that makes {total:,} episodes, and the most is {MAX_EPISODES:,}.")
        if len(set(self.observations)) < len(self.observations):
            raise KeyProblem(["observations"], "an observation is listed twice.")
        if self.kind == "randomisation":
            for key in _KEYS_ONLY_FOR_EPISODES:
                if getattr(self, key) != Recipe.model_fields[key].default:
                    raise KeyProblem([key], "a randomisation has no episodes, so it does not take that.")
            if self.episodes > _MAX_DRAWS:
                raise KeyProblem(["episodes"], f"a randomisation can have at most {_MAX_DRAWS:,} draws.")
        return self

    @property
    def task_selectors(self) -> tuple[str, ...]:
        return (self.task,) if isinstance(self.task, str) else self.task or ()

    @property
    def stored_keys(self) -> dict[str, object]:
        """The recipe as it is saved and hashed: its format, and the keys that differ from their defaults."""
        return {"format": 1} | self.model_dump(mode="json", exclude_defaults=True)

    def encode(self) -> bytes:
        """Return the content of the recipe's file."""
        return documents.dump(self.stored_keys, inline=False).encode()


def recipe_path(workspace: WorkspaceFolder, name: str) -> Path:
    """Return where a dataset's recipe is saved. Refuse a name that its folder or its DVC stage could not have."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        raise InputError(f"The dataset '{name}' has no valid name: use up to 100 letters, digits, '_' and '-'.")
    if name.lower() in _RESERVED_NAMES:
        raise InputError(f"datasets/{name} has another use. Give the dataset another name.")
    return workspace.recipes / f"{name}.yaml"


def read_recipe(workspace: WorkspaceFolder, name: str) -> Recipe:
    """Read a dataset's saved recipe. An empty file is refused, since it would pass for a recipe of defaults."""
    path = recipe_path(workspace, name)
    recipe = documents.load(path, Recipe)
    if not recipe.model_fields_set:
        raise InputError(f"{path} is empty. Restore it from git, or export {name} again with its options.")
    return recipe
