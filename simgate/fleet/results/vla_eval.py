"""Read the nested results of vla-evaluation-harness: a whole run, one shard, or merged shards."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.results.reasons import Ending
from simgate.fleet.tables.base import Row, Sheet, sheet_of_rows
from simgate.system.hashing import hash_value
from simgate.system.text import slug

_LONGEST_TASK_NAME = 100
_MACHINE_FAULT = re.compile(r"(?i)out of memory|MemoryError|ImportError|ModuleNotFoundError|OSError|FileNotFoundError")


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, defer_build=True)


class _Episode(_Part):
    episode_id: str | None = None
    metrics: dict[str, Any] = {}
    failure_reason: str | None = None
    failure_detail: str | None = None


class _Task(_Part):
    task: str
    episodes: list[_Episode] = Field(min_length=1)
    num_episodes: int = 0
    num_errors: int = 0


class _Shard(_Part):
    id: int
    total: int = Field(ge=1, le=limits.RECORDS)


class _MergeInfo(_Part):
    num_shards: int = Field(ge=1, le=limits.RECORDS)
    shards_found: list[int] | None = None
    shards_missing: list[int] = []
    total_episodes: int = 0


class _Config(_Part):
    episodes_per_task: int | None = None
    params: dict[str, Any] | None = None


class _Results(_Part):
    benchmark: str | None = None
    tasks: list[_Task]
    config: _Config | None = None
    shard: _Shard | None = None
    merge_info: _MergeInfo | None = None
    partial: bool | None = None
    num_episodes_total: int = 0


@dataclass(frozen=True)
class HarnessResults:
    """A file's episodes as a table, and what the file says about them as a whole."""

    sheet: Sheet
    run: str
    """The benchmark and its seed. The episode numbers start again for each."""
    endings: dict[int, Ending]
    """By row, what a `failure_reason` means in this harness, where the word alone does not tell."""
    shards: int
    finished_shards: list[int]
    episodes_per_task: int | None
    unread_keys: list[str]


def read_harness_results(document: dict[str, Any]) -> HarnessResults | None:
    """Return the results in a JSON object, or None if it has no `tasks` with lists of `episodes`."""
    tasks = document.get("tasks")
    if not isinstance(tasks, list):
        return None
    if not any(isinstance(task, dict) and isinstance(task.get("episodes"), list) for task in tasks):
        return None
    try:
        results = _Results.model_validate(document)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"it looks like vla-evaluation-harness's results, but {where}: {problem['msg']}.") from invalid
    _check_own_counts(results)

    # A plain value beside the tasks, such as a checkpoint's name, applies to each episode.
    shared = _plain_values(results.model_extra or {})
    shared.pop("seed", None)
    records = [shared | record for task in results.tasks for record in _records_of_task(task)]
    episodes = [episode for task in results.tasks for episode in task.episodes]
    endings = {number: _ending_in_harness(episode) for number, episode in enumerate(episodes, 1)}

    benchmark = results.benchmark or ""
    config = results.config or _Config()
    seed = (config.params or {}).get("seed", document.get("seed"))
    shards, finished_shards = _shards_in(results)
    nested_keys = [key for key, value in (results.model_extra or {}).items() if isinstance(value, dict | list)]
    return HarnessResults(
        sheet=_sheet_of(records),
        run=benchmark if seed is None else f"{benchmark} seed {seed}",
        endings={number: ending for number, ending in endings.items() if ending},
        shards=shards,
        finished_shards=finished_shards,
        episodes_per_task=config.episodes_per_task,
        unread_keys=nested_keys + [f"tasks.{key}" for task in results.tasks for key in task.model_extra or {}],
    )


def _check_own_counts(results: _Results) -> None:
    """Refuse a file that lists less than it counts. The harness writes no such file, so something was taken out."""
    for task in results.tasks:
        if len(task.episodes) < task.num_episodes:
            raise InputError(f"it counts {task.num_episodes} episodes of {task.task}, and lists {len(task.episodes)}.")
        with_reason = sum(1 for episode in task.episodes if episode.failure_reason)
        if with_reason < task.num_errors:
            raise InputError(f"it counts {task.num_errors} errors in {task.task}, and lists {with_reason}.")
    listed = sum(len(task.episodes) for task in results.tasks)
    counted = max(results.num_episodes_total, results.merge_info.total_episodes if results.merge_info else 0)
    if listed < counted:
        raise InputError(f"it counts {counted} episodes in all, and lists {listed}.")


def _records_of_task(task: _Task) -> list[dict[str, Any]]:
    occurrences = Counter[str]()
    records = []
    for index, episode in enumerate(task.episodes):
        number = (episode.episode_id or str(index)).removeprefix(f"{task.task}_ep")  # As early releases wrote it.
        occurrences[number] += 1
        if occurrences[number] > 1:  # The harness puts scenes with the same instruction under one task.
            number += f"#{occurrences[number]}"
        record = (episode.model_extra or {}) | episode.metrics
        record |= {"task": _task_name(task.task), "episode": number}
        record |= episode.model_dump(include={"failure_reason"}, exclude_none=True)
        if episode.failure_detail:
            record["failure_detail"] = episode.failure_detail
        records.append(record)
    return records


def _task_name(instruction: str) -> str:
    """Shorten an instruction that is too long for a task's name. A hash keeps two of them apart."""
    name = slug(instruction)
    if len(name) <= _LONGEST_TASK_NAME:
        return instruction
    return f"{name[: _LONGEST_TASK_NAME - 10]}-{hash_value(name)[:6]}"


def _ending_in_harness(episode: _Episode) -> Ending | None:
    """Return the meaning of the two reasons that this harness uses in its own way.

    Its `timeout` is a server that did not answer, and such an episode has no `steps`. Its `exception` also covers what
    the policy raised, which reaches it as a "Server error".
    """
    if episode.failure_reason == "timeout" and not (episode.model_extra or {}).get("steps"):
        return "error"
    _, server_error, raised = (episode.failure_detail or "").rpartition("Server error:")
    if episode.failure_reason == "exception" and server_error and not _MACHINE_FAULT.search(raised):
        return "failure"
    return None


def _shards_in(results: _Results) -> tuple[int, list[int]]:
    """Return how many shards the run has, and those of them that this file has in full."""
    merged = results.merge_info
    if merged:
        if results.partial and not merged.shards_missing:
            return merged.num_shards, []  # One of them was cut short, and the file does not say which.
        included = range(merged.num_shards) if merged.shards_found is None else merged.shards_found
        return merged.num_shards, sorted(set(included) - set(merged.shards_missing))
    shard = results.shard or _Shard(id=0, total=1)
    return shard.total, [] if results.partial else [shard.id]


def _plain_values(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if not isinstance(value, dict | list)}


def _sheet_of(records: list[dict[str, Any]]) -> Sheet:
    headers = list(dict.fromkeys(key for record in records for key in record))
    rows: list[Row] = []
    for number, record in enumerate(records, 1):
        values = [record.get(header) for header in headers]
        # JSON can spell half of a surrogate pair, which polars cannot store.
        cells = ["" if value is None else str(value).encode(errors="replace").decode() for value in values]
        rows.append((number, cells, None))
    return sheet_of_rows("", headers, lambda: rows)
