"""Read LeRobot's eval_info.json as a table, from its per-episode or its per-task layout."""

import json
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import Row, Sheet, sheet_of_rows
from simgate.fleet.tables.lines import TextFile


def read_eval_info(path: Path, task_given: bool, encoding: str | None) -> Sheet | None:
    """Return the file's episodes, or None if it is any other file.

    LeRobot's tasks become tasks here. If the user has named the task (`task_given`), they become its conditions.
    """
    info = _load_json_object(path, encoding)
    if "per_episode" not in info and "per_task" not in info:
        return None
    try:
        if "per_task" in info:
            headers = ["condition" if task_given else "task", "episode", "success"]
            episodes = _episodes_per_task(info["per_task"], task_given)
        else:
            headers = ["episode", "success"]
            episodes = [[_episode_id(episode), episode["success"]] for episode in info["per_episode"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"it looks like LeRobot's eval_info.json, but is laid out differently ({error!r}).") from error

    rows: list[Row] = []
    for number, values in enumerate(episodes, 1):
        cells = ["" if value is None else str(value) for value in values]
        rows.append((number, cells, None))
    return sheet_of_rows("", headers, lambda: rows)


def _load_json_object(path: Path, encoding: str | None) -> dict[str, Any]:
    """Return the JSON object that a file contains, or an empty one for any other file."""
    if path.stat().st_size > limits.IN_MEMORY_BYTES:
        return {}
    try:
        file = TextFile.at(path, encoding)
        if not file.head().lstrip().startswith("{"):
            return {}
        return dict(json.loads("".join(file.lines(limits.IN_MEMORY_BYTES))))
    except (InputError, ValueError, RecursionError):
        return {}  # The table readers take it next, and say what is wrong with it.


def _episodes_per_task(tasks: Any, task_given: bool) -> list[list[object]]:
    is_only_condition = task_given and len(tasks) == 1
    episodes: list[list[object]] = []
    for task in tasks:
        for index, success in enumerate(task["metrics"]["successes"]):
            name = "nominal" if is_only_condition else f"{task['task_group']}-{task['task_id']}"
            episodes.append([name, index, success])
    return episodes


def _episode_id(episode: Any) -> object:
    return episode["episode_ix"] if episode.get("seed") is None else episode["seed"]
