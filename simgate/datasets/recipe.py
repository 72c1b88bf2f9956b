"""What a dataset is made from. It is kept in datasets/recipes/NAME.yaml, and its DVC stage reads it there."""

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
ALL_FAULTS = "all"
_TAKEN = ("cards", "recipes")


class RealDataSource(Document):
    path: str
    """From the workspace's root."""
    share: float = Field(gt=0.0, lt=1.0)
    """Of the dataset's episodes."""
    units: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By observation. For `action` it is the mode."""
    in_order: bool = False
    """That its values are ours, in our order, under other names."""
    cameras: dict[str, str] = {}  # noqa: RUF012
    """By our name."""
    check_sizes: bool = True


class Recipe(Document):
    format: Literal[1] = 1
    kind: Literal["episodes", "randomisation"] = "episodes"
    task: str | None = None
    scenarios: Names = ()
    failed: str | None = None
    """A decision."""
    checkpoint: str | None = None
    expert: str | None = None
    drive: Literal["expert", "checkpoint"] | None = None
    episodes: Count = 500
    edge: Share = 0.5
    pairs: str | None = None
    """The fault that each episode's twin lacks, or ALL_FAULTS."""
    only_good: bool = False
    observations: Names = ()
    images: Annotated[tuple[ImageKind, ...], BeforeValidator(as_list)] = ()
    lossy: bool = False
    coco_every: int = Field(default=5, ge=1)
    prompt: str | None = None
    real: RealDataSource | None = None
    seed: int = 0
    engine: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> "Recipe":
        if self.pairs and self.episodes % 2:
            raise KeyProblem(["episodes"], f"found {self.episodes}, and pairs take an even number.")
        if self.real and (total := round(self.episodes / (1 - self.real.share))) > MAX_EPISODES:
            raise KeyProblem(["real", "share"], f"that makes {total:,} episodes, and the most is {MAX_EPISODES:,}.")
        if len(set(self.observations)) < len(self.observations):
            raise KeyProblem(["observations"], "one is listed twice.")
        if self.kind == "randomisation":
            for key in ("expert", "drive", "pairs", "only_good", "images", "lossy", "prompt", "real"):
                if getattr(self, key):
                    raise KeyProblem([key], "a randomisation has no episodes, so it does not take that.")
            if self.episodes > 100_000:
                raise KeyProblem(["episodes"], "a randomisation holds at most 100,000 draws.")
        return self

    @property
    def written(self) -> dict[str, object]:
        return {"format": 1} | self.model_dump(mode="json", exclude_defaults=True)


def recipe_path(workspace: WorkspaceFolder, name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):  # It is also that of a DVC stage.
        raise InputError(f"The dataset '{name}' has no valid name: use up to 100 letters, digits, '_' and '-'.")
    if name.lower() in _TAKEN:
        raise InputError(f"datasets/{name} has another use. Give the dataset another name.")
    return workspace.recipes / f"{name}.yaml"


def read_recipe(workspace: WorkspaceFolder, name: str) -> Recipe:
    if not (recipe := documents.load(path := recipe_path(workspace, name), Recipe)).model_fields_set:
        raise InputError(f"{path} is empty. Restore it from git, or export {name} again with its options.")
    return recipe
