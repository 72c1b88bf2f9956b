"""Tell from a LeRobot dataset's names and its place whether it records a policy's evaluation.

LeRobot prescribes the name of such a dataset's repository, but stores that name in none of the dataset's files. The
folder has it only by default.
"""

import os
import re
from pathlib import Path

_HUB_CACHE_FOLDER = re.compile(r"(?:datasets|buckets)--(?:.+?--)?(.+)")
"""The folder in which the hub's cache keeps a repository's files, such as `datasets--team--rollout_pick`."""
_CARD_LINK = re.compile(rb"/visualize_dataset\?path=(?:[\w.-]+(?:/|%2F))?([\w.-]+)")
"""The link with which LeRobot's card names the repository that the dataset was pushed to."""
_CARD_BYTES = 2**16


def dataset_names(folder: Path) -> list[str]:
    """Return each name that a dataset goes by, the likeliest first.

    They are that of its repository in the hub's cache, that of its folder, that of a link to it, and that in its card.
    """
    names = []
    for path in _both_paths(folder):
        cache_folders = filter(None, map(_HUB_CACHE_FOLDER.fullmatch, path.parts))
        names += [*(match[1] for match in cache_folders), path.name]
    card = folder / "README.md"
    if card.is_file():
        with card.open("rb") as file:
            names += [name.decode() for name in _CARD_LINK.findall(file.read(_CARD_BYTES))]
    return list(dict.fromkeys(names))


def is_evaluation_name(name: str) -> bool:
    """Return whether a name begins with `rollout_` or `eval_`, as LeRobot requires of a policy's recordings."""
    return bool(re.match(r"(rollout|eval)[-_]", name, re.IGNORECASE))


def sign_of_evaluation(folder: Path) -> str | None:
    """Return what shows that the dataset records a policy's evaluation, as a clause, or None if nothing does."""
    for name in dataset_names(folder):
        if is_evaluation_name(name):
            return f"the name {name} begins with rollout_ or eval_"
    # lerobot-eval writes to OUTPUT/recordings/TASK, with a further folder for each of several environments.
    for path in _both_paths(folder):
        for parent in path.parents[:2]:
            if parent.name == "recordings" and (parent.parent / "eval_info.json").is_file():
                return "it lies among the recordings of lerobot-eval"
    return None


def _both_paths(folder: Path) -> list[Path]:
    """Return the folder's absolute path with its links followed, and as it was given."""
    return [folder.resolve(), Path(os.path.normpath(folder.absolute()))]
