"""Have robots' logs replayed in their tasks' own interpreters, to measure their joints."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from simgate.diagnosis.joints.results import MeasuredRobot
from simgate.diagnosis.request import encode
from simgate.errors import SimgateError
from simgate.fleet.logs.clips import Clip
from simgate.fleet.logs.policy_excerpts import PolicyExcerpt
from simgate.identification.replayed import Replay
from simgate.rollout.runtime import find_runtime
from simgate.search.log_fit import ask_worker, map_in_threads, replay_request, why_not_replayed
from simgate.search.signature import read_attempt
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import hash_value
from simgate.system.terminal import progress_bar
from simgate.tasks.registry import Task, tasks_of, zoo_specs
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_MOST_TICKS = 250


@dataclass(frozen=True)
class _Job:
    excerpt: PolicyExcerpt
    task: Task
    question: bytes
    key: str
    """A hash of all that the answer depends on."""


def replay_excerpts(
    workspace: WorkspaceFolder, excerpts: Sequence[PolicyExcerpt], only_tasks: Collection[str] | None = None
) -> dict[str | None, Replay]:
    """Measure each robot whose task has a model that can replay its excerpt, and return the results by robot.

    A robot's last result is kept, and used again until its excerpt, its task or simgate changes.
    """
    replays: dict[str | None, Replay] = {}
    jobs = []
    for excerpt in excerpts:
        name = _task_name(workspace, excerpt)
        if not name or (only_tasks is not None and name not in only_tasks):
            continue
        try:
            task = tasks_of(workspace)[name]
            if task.kind == "mujoco" and not task.source.is_batched:
                jobs.append(_job_for(workspace, task, excerpt))
        except SimgateError as error:
            replays[excerpt.robot] = Replay(excerpt, name, 0.0, _failure(error))
    if not jobs:
        return replays

    with progress_bar("robots", after_s=2.0) as on_progress:
        on_progress(0, len(jobs))
        answers = map_in_threads(workspace, partial(_measure, workspace), jobs)
        for done, (job, measured) in enumerate(zip(jobs, answers, strict=True), start=1):
            on_progress(done, len(jobs))
            replays[job.excerpt.robot] = Replay(job.excerpt, job.task.name, job.task.spec.period_s, measured)
    return replays


def _task_name(workspace: WorkspaceFolder, excerpt: PolicyExcerpt) -> str | None:
    """Return the workspace's own task that the log names. If it names none, return the only one that there is."""
    own_tasks = [name for name in tasks_of(workspace) if name not in zoo_specs()]
    if excerpt.task is None and len(own_tasks) == 1:
        return own_tasks[0]
    return excerpt.task if excerpt.task in own_tasks else None


def _job_for(workspace: WorkspaceFolder, task: Task, excerpt: PolicyExcerpt) -> _Job:
    attempt = read_attempt(Clip.decode(excerpt.clip), task)
    if not attempt:
        raise SimgateError("it has none of the task's observations in full")
    reason = why_not_replayed(task, attempt)
    if reason:
        raise SimgateError(reason[0].lower() + reason[1:])
    shortened = replace(attempt, signals={name: values[:_MOST_TICKS] for name, values in attempt.signals.items()})
    question = encode(replay_request(task, shortened, ()))
    runtime = find_runtime(workspace, task.name)
    key = hash_value([question, runtime.task_sha256, runtime.versions, runtime.plugins, hash_all_code()])
    return _Job(excerpt, task, question.encode(), key)


def _measure(workspace: WorkspaceFolder, job: _Job) -> MeasuredRobot:
    """Return the job's answer. A replay that fails is a reason for that robot alone, and is tried again next time."""
    path = _answer_path(workspace, job.excerpt.robot)
    with suppress(OSError, ValueError, KeyError):
        return MeasuredRobot.decode(json.loads(path.read_bytes())[job.key])
    try:
        answer = ask_worker(workspace, job.task, "simgate.diagnosis.joints.worker", job.question, lambda _: None)
    except SimgateError as error:
        return _failure(error)
    write_atomic(path, json.dumps({job.key: answer}).encode())
    return MeasuredRobot.decode(answer)


def _answer_path(workspace: WorkspaceFolder, robot: str | None) -> Path:
    return workspace.state / "joints" / f"{hash_value(robot)[:16]}.json"


def _failure(error: SimgateError) -> MeasuredRobot:
    return MeasuredRobot(reason=str(error).rstrip("."))
