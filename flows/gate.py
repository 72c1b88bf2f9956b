"""Gate one checkpoint: one task for each stage of dvc.yaml, and one that records the decision."""

from uuid import UUID

from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from .retrying import retrying
from .steps import STEPS, DecisionSummary, GateSteps


# Prefect's own cache would skip a stage whose inputs only DVC can see.
@task(task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def stage(name: str) -> None:
    """Bring one stage up to date, and copy what it printed into Prefect's log."""
    steps: GateSteps = STEPS.get()
    try:
        steps.reproduce(name)
    finally:
        for line in steps.notes():
            get_run_logger().info("%s", line)


@task(task_run_name="record", cache_policy=NO_CACHE, persist_result=False)
def record_decision() -> DecisionSummary:
    """Sign and store the decision, and show its summary on Prefect's page."""
    steps: GateSteps = STEPS.get()
    decision = steps.record()
    get_run_logger().info("%s: %s", decision.candidate, decision.verdict)
    create_markdown_artifact(decision.summary, description=decision.verdict)
    for warning in decision.warnings:
        get_run_logger().warning("%s", warning)
    return decision


@flow(name="simgate-gate", persist_result=False)
def gate(root: str, candidate: str | None = None, engine: str | None = None, retries: int = 0) -> None:
    """Run each stage, and record the decision. The first three parameters only label the run on Prefect's page."""
    steps: GateSteps = STEPS.get()
    for name in steps.stages():
        retrying(stage, retries)(name)
    decision = record_decision()
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(UUID(flow_run.id), f"{decision.candidate}: {decision.verdict}")
