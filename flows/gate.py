"""Gate one checkpoint: one task for each stage of dvc.yaml, and one that records the decision."""

import time
from pathlib import Path
from uuid import UUID

from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from simgate.evidence.recording import Recorded, record
from simgate.invocation import Invocation
from simgate.pipeline import Pipeline
from simgate.tasks.registry import TASKS
from simgate.terminal import note
from simgate.workspace import Workspace

from .retrying import retrying


# Prefect's own cache would skip a stage whose inputs only DVC can see.
@task(task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def stage(pipeline: Pipeline, name: str) -> None:
    started = time.monotonic()
    try:
        changed = pipeline.reproduce(name)
    finally:
        for line in pipeline.notes():
            get_run_logger().info("%s", line.strip())
    outcome = f"{time.monotonic() - started:.1f} s" if changed else "unchanged"
    get_run_logger().info("%s: %s", name, outcome)
    note(f"{name:<10} {outcome}")


@task(task_run_name="record", cache_policy=NO_CACHE, persist_result=False)
def record_decision(workspace: Workspace) -> Recorded:
    recorded = record(workspace)
    get_run_logger().info("%s: %s", recorded.decision.candidate.name, recorded.decision.label)
    create_markdown_artifact(recorded.files.summary.read_text(encoding="utf-8"), description=recorded.decision.label)
    for remark in recorded.published.remarks:
        get_run_logger().warning("%s", remark)
        note(remark)
    return recorded


@flow(name="simgate-gate", persist_result=False)
def gate(root: str, candidate: str | None = None, engine: str | None = None, retries: int = 0) -> Recorded:
    workspace = Workspace(Path(root))
    with workspace.lock("run"), TASKS.of(workspace):
        pipeline = Pipeline(workspace, Invocation(candidate, engine))
        for name in pipeline.stages():
            retrying(stage, retries)(pipeline, name)
        recorded = record_decision(workspace)
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(UUID(flow_run.id), f"{recorded.decision.candidate.name}: {recorded.decision.label}")
    return recorded
