"""The two flows that `simgate serve` deploys."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, State

from simgate.errors import SimgateError, describe_error
from simgate.evidence.due import DueCheckpoint, due_tonight
from simgate.evidence.notices import post_notice, post_verdict
from simgate.gate.decision import Decision
from simgate.system.invocation import Invocation
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

from .gate import gate
from .gate_run import gate_run
from .incident_run import incident_run
from .incidents import incidents
from .retrying import UNATTENDED_RETRIES, retrying
from .steps import using_steps


def _tell_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    ending = "crashed" if state.is_crashed() else "failed"
    message = f"The flow {flow.name} {ending}. {state.message or ''}"
    note(message)
    post_notice(WorkspaceFolder(Path(flow_run.parameters["root"])), "failure", message)


def _say(text: str) -> None:
    get_run_logger().info("%s", text)
    note(text)


@task(task_run_name="choose", cache_policy=NO_CACHE, persist_result=False)
def choose(workspace: WorkspaceFolder) -> list[DueCheckpoint]:
    """Return the checkpoints to gate tonight, in order."""
    with workspace.lock("run"):
        return due_tonight(workspace, datetime.now(UTC).date())


def _gate(workspace: WorkspaceFolder, candidate: str) -> Decision:
    """Gate one checkpoint. Each stage gets its own process, so that a crash does not end the whole night."""
    with gate_run(workspace, Invocation(candidate), in_process=False) as steps, using_steps(steps):
        gate(str(workspace.root), candidate, retries=UNATTENDED_RETRIES)
    return steps.recorded.decision


@flow(name="simgate-nightly", persist_result=False, on_failure=[_tell_failure], on_crashed=[_tell_failure])
def nightly(root: str) -> None:
    """Gate each checkpoint that is new or whose evidence has changed, and the one in production."""
    workspace = WorkspaceFolder(Path(root))
    failures = []
    tonight: list[DueCheckpoint] = retrying(choose, UNATTENDED_RETRIES)(workspace)
    _say(f"{count(len(tonight), 'checkpoint')} to gate.")
    for due in tonight:
        _say(f"Gating {due.name}. {due.reason}")
        try:
            decision = _gate(WorkspaceFolder(Path(root)), due.name)
        except Exception as error:  # One broken checkpoint must not keep the others from their verdicts.
            failures.append(f"{due.name}: {describe_error(error)}")
        else:
            _say(f"{due.name}: {decision.label}, decision {decision.id}")
            post_verdict(workspace, due, decision)
    if failures:
        raise SimgateError(" ".join(failures))


@flow(name="simgate-inbox", persist_result=False, on_failure=[_tell_failure], on_crashed=[_tell_failure])
def inbox(root: str) -> None:
    """Ingest what is new, and look for scenarios that reproduce its incidents."""
    with incident_run(WorkspaceFolder(Path(root))) as steps, using_steps(steps):
        incidents(root, retries=UNATTENDED_RETRIES)
    not_searched = 0
    for result in steps.results():
        expansion = result.expansion
        if expansion.outcome == "not_searched":
            not_searched += len(expansion.incidents)
        else:
            outcome = expansion.outcome.replace("_", " ")
            _say(f"{count(len(expansion.incidents), 'incident')} {outcome}, {expansion.cause}. {expansion.reason}")
    if not_searched:
        _say(f"{count(not_searched, 'open incident')} cannot be searched for. `simgate expand` says why.")
