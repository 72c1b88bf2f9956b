"""Which failures of a task are worth waiting out."""

from typing import Any

from prefect import Task
from prefect.client.schemas.objects import State

from simgate.errors import InputError, SimgateError

DELAY_S = 45
UNATTENDED_RETRIES = 2
"""The retries of an unattended run. They outlast a store that is away for a minute."""


def _may_be_temporary(task: Any, run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, SimgateError | OSError) and not isinstance(state.data, InputError)


def retrying(task: Task[..., Any], retries: int) -> Task[..., Any]:
    """Return the task with retries. Bad input and bugs are not retried, since waiting does not help."""
    return task.with_options(retries=retries, retry_delay_seconds=DELAY_S, retry_condition_fn=_may_be_temporary)
