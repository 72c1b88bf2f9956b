"""The nightly flow: one task for each stage of dvc.yaml, and one that records the decision."""

import time
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from simgate.evidence.recording import Recorded, record
from simgate.invocation import Invocation
from simgate.pipeline import Pipeline
from simgate.tasks.registry import TASKS
from simgate.terminal import note
from simgate.workspace import Workspace


# Prefect's own cache would skip a stage whose inputs only DVC can see.
@task(task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def stage(pipeline: Pipeline, name: str) -> None:
    started = time.monotonic()
    changed = pipeline.reproduce(name)
    outcome = f"{time.monotonic() - started:.1f} s" if changed else "unchanged"
    get_run_logger().info("%s: %s", name, outcome)
    note(f"{name:<10} {outcome}")


@task(task_run_name="record", cache_policy=NO_CACHE, persist_result=False)
def record_decision(workspace: Workspace) -> Recorded:
    recorded = record(workspace)
    get_run_logger().info("%s: %s", recorded.decision.candidate.name, recorded.decision.label)
    for remark in recorded.published.remarks:
        get_run_logger().warning("%s", remark)
        note(remark)
    return recorded


@flow(name="simgate-nightly", persist_result=False)
def nightly(root: str, candidate: str | None = None, engine: str | None = None) -> Recorded:
    workspace = Workspace(Path(root))
    with workspace.lock("run"), TASKS.of(workspace):
        pipeline = Pipeline(workspace, Invocation(candidate, engine))
        for name in pipeline.stages():
            stage(pipeline, name)
        return record_decision(workspace)
