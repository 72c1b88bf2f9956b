"""The incident flow: one task that groups the incidents, and one search for each group."""

from collections.abc import Sequence

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from .retrying import retrying
from .steps import STEPS, IncidentSteps


@task(task_run_name="group", cache_policy=NO_CACHE, persist_result=False)
def group() -> list[str]:
    """Ingest the inbox, and return a label for each group of incidents to search for."""
    steps: IncidentSteps = STEPS.get()
    return steps.group()


@task(task_run_name="reproduce {label}", cache_policy=NO_CACHE, persist_result=False)
def reproduce(number: int, label: str) -> None:
    """Search for the faults behind one group, and log each finding. `label` only names the task's run."""
    steps: IncidentSteps = STEPS.get()
    for finding in steps.reproduce(number):
        get_run_logger().info("%s", finding)


@flow(name="simgate-incidents", persist_result=False)
def incidents(root: str, names: Sequence[str] = (), engine: str | None = None, retries: int = 0) -> None:
    """Group the incidents, and search for each group. The first three parameters only label the run in Prefect."""
    labels = retrying(group, retries)()
    for number, label in enumerate(labels):
        reproduce(number, label)
