"""Read LeRobot's eval_info.json as a table, from its per-episode or its per-task layout."""

from typing import Any

from simgate.errors import InputError
from simgate.fleet.tables.base import Row, Sheet, sheet_of_rows


def read_eval_info(info: dict[str, Any], task_given: bool) -> Sheet | None:
    """Return the episodes in a JSON object, or None if it has another layout.

    LeRobot's tasks become tasks here. If the user has named the task (`task_given`), they become its conditions.
    """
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
