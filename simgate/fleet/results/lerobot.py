"""LeRobot's eval_info.json as a table, from its per-episode or its per-task layout."""

import json
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.packing import head_of
from simgate.fleet.tables.base import Sheet, sheet_of_rows
from simgate.system.text import decode


def read_eval_info(path: Path, task_given: bool) -> Sheet | None:
    """None for any other file. LeRobot's tasks are tasks here, or conditions of the one task that is given."""
    if not decode(head_of(path)).lstrip().startswith("{") or path.stat().st_size > limits.IN_MEMORY_BYTES:
        return None
    try:
        info = json.loads(decode(path.read_bytes()))
    except (ValueError, RecursionError):
        return None
    if "per_episode" not in info and "per_task" not in info:
        return None
    try:
        if "per_task" in info:
            headers = ["condition" if task_given else "task", "episode", "success"]
            alone = task_given and len(info["per_task"]) == 1
            rows = [
                ["nominal" if alone else f"{task['task_group']}-{task['task_id']}", index, success]
                for task in info["per_task"]
                for index, success in enumerate(task["metrics"]["successes"])
            ]
        else:
            headers, rows = ["episode", "success"], [[_name(one), one["success"]] for one in info["per_episode"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"it looks like LeRobot's eval_info.json, but has not its layout ({error!r}).") from error
    cells = [(number, ["" if cell is None else str(cell) for cell in row], None) for number, row in enumerate(rows, 1)]
    return sheet_of_rows("", headers, lambda: cells)


def _name(episode: Any) -> object:
    return episode["episode_ix"] if episode.get("seed") is None else episode["seed"]
