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
    steps: GateSteps = STEPS.get()
    try:
        steps.reproduce(name)
    finally:
        for line in steps.notes():
            get_run_logger().info("%s", line)


@task(task_run_name="record", cache_policy=NO_CACHE, persist_result=False)
def record_decision() -> DecisionSummary:
    steps: GateSteps = STEPS.get()
    conclusion = steps.record()
    get_run_logger().info("%s: %s", conclusion.candidate, conclusion.verdict)
    create_markdown_artifact(conclusion.summary, description=conclusion.verdict)
    for warning in conclusion.warnings:
        get_run_logger().warning("%s", warning)
    return conclusion


@flow(name="simgate-gate", persist_result=False)
def gate(root: str, candidate: str | None = None, engine: str | None = None, retries: int = 0) -> None:
    """The first three parameters only say on Prefect's page what the steps were given."""
    steps: GateSteps = STEPS.get()
    for name in steps.stages():
        retrying(stage, retries)(name)
    conclusion = record_decision()
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(UUID(flow_run.id), f"{conclusion.candidate}: {conclusion.verdict}")
