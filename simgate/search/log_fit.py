"""Have a group's logs replayed in the task's own interpreter, to find which candidate cause fits each."""

import contextvars
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from simgate.diagnosis.findings import LogDiagnosis
from simgate.diagnosis.request import Candidate, ReplayRequest, RobotLog, decode_diagnosis, encode
from simgate.engines.catalogue import ENGINES
from simgate.errors import SimgateError
from simgate.rollout.loop.traces import SENT
from simgate.search.candidate_causes import CandidateCause
from simgate.search.groups import IncidentGroup, SearchIncident
from simgate.search.runner import SearchRunner
from simgate.search.signature import AttemptSignals
from simgate.system.interpreter import ChildProcess
from simgate.tasks.registry import Task
from simgate.workspace.folder import WorkspaceFolder

MIN_TICKS = 15
"""A shorter log shows too little of the robot's noise."""
MAX_TICKS = 1500

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


def diagnose_logs(
    runner: SearchRunner, group: IncidentGroup, causes: Sequence[CandidateCause], on_progress: Callable[[str], None]
) -> dict[str, LogDiagnosis]:
    """Return the diagnosis of each incident's log, by the incident's id. `on_progress` is given sentences to show."""
    task = group.task

    def diagnose(incident: SearchIncident) -> LogDiagnosis:
        reason = why_not_replayed(task, incident.attempt)
        if reason:
            return LogDiagnosis("not_replayed", reason)
        assert incident.attempt
        question = encode(replay_request(task, incident.attempt, causes)).encode()

        def show(step: str) -> None:
            on_progress(f"{incident.id}: {step}")

        return decode_diagnosis(ask_worker(runner.workspace, task, "simgate.diagnosis.worker", question, show))

    diagnoses = map_in_threads(runner.workspace, diagnose, group.incidents)
    return {incident.id: diagnosis for incident, diagnosis in zip(group.incidents, diagnoses, strict=True)}


def map_in_threads(
    workspace: WorkspaceFolder, replay: Callable[[_Item], _Answer], items: Sequence[_Item]
) -> Iterator[_Answer]:
    """Yield the answer for each item in order, with as many replays at once as the workspace has workers."""
    threads = ThreadPoolExecutor(workspace.settings.rollout.workers or ENGINES["mujoco"].default_workers())
    try:
        futures = [threads.submit(contextvars.copy_context().run, replay, item) for item in items]
        for future in futures:
            yield future.result()
    finally:
        threads.shutdown(cancel_futures=True)


def why_not_replayed(task: Task, attempt: AttemptSignals | None) -> str | None:
    """Return why an incident's log cannot be replayed, or None if it can."""
    if not attempt:
        return "The incident has no log of what the policy saw and sent."
    if task.kind != "mujoco" or task.source.is_batched:
        return f"Only the logs of a task that is a MuJoCo model with a class are replayed, and {task.name} is not one."
    if SENT not in attempt.signals and task.spec.echo not in attempt.signals:
        return "The log lacks the policy's actions."
    ticks = len(next(iter(attempt.signals.values())))
    if ticks < MIN_TICKS:
        return f"The log has {ticks} control ticks before the incident, and a replay needs {MIN_TICKS}."
    return None


def replay_request(task: Task, attempt: AttemptSignals, causes: Sequence[CandidateCause]) -> ReplayRequest:
    """Return what a worker needs to diagnose one attempt."""
    signals = {name: values[-MAX_TICKS:] for name, values in attempt.signals.items()}
    # Else the policy saw each action again at the next tick. The last action acts on nothing that was logged.
    actions = signals.pop(SENT) if SENT in signals else np.roll(signals[task.spec.echo], -1, axis=0)
    is_whole = attempt.is_whole and len(next(iter(attempt.signals.values()))) <= MAX_TICKS
    return ReplayRequest(task.source, RobotLog(signals, actions, is_whole), [_as_candidate(cause) for cause in causes])


def _as_candidate(cause: CandidateCause) -> Candidate:
    values = cause.spec.values
    strength_first = sorted(values, key=lambda key: key != cause.strength_key)
    ranges = {key: values[key].bounds for key in strength_first}
    return Candidate(cause.name, cause.spec.name, cause.spec.target, ranges, cause.higher_is_harsher)


def ask_worker(
    workspace: WorkspaceFolder, task: Task, module: str, question: bytes, on_progress: Callable[[str], None]
) -> dict[str, Any]:
    """Start a module of `diagnosis` in the task's interpreter, and return its answer to one encoded request."""
    child = ChildProcess(task.python, module, workspace.log("replay"))
    try:
        child.send(question)
        return _await_answer(child, workspace.settings.rollout.stall_s, on_progress)
    finally:
        child.stop()


def _await_answer(child: ChildProcess, stall_s: float, on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Read the worker's lines until its answer comes. Raise if it fails, since that says nothing about the log."""
    last_heard = time.monotonic()
    while time.monotonic() - last_heard < stall_s:
        lines = child.read(wait_s=1.0)
        if lines is None:
            raise SimgateError(f"The process that replays a log {child.how_it_ended()}.")
        for line in lines:
            last_heard = time.monotonic()
            message: dict[str, Any] = json.loads(line)
            if "error" in message:
                raise SimgateError(f"A log could not be replayed: {message['error']}")
            if "progress" in message:
                on_progress(message["progress"])
            elif message:
                return message
    raise SimgateError(f"The replay of a log made no progress for {stall_s:g} s (rollout.stall_s).")
