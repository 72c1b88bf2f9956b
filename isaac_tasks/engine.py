"""Open any task on Isaac Lab.

A task that its team has registered with Isaac Lab runs as a `RegisteredEnv`, in waves and on the engine's device. A
batched task, whose scene simgate builds and whose code is NumPy, runs as an `IsaacBatchedEnv`.
"""

from simgate.faults.base import Structure
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.source import TaskSource
from simgate.tasks.wave_env import WaveEnv

from .kernels import skip_gradient_kernels
from .launch import start_app


def open_task(source: TaskSource, size: int, structure: Structure) -> BatchedEnv | WaveEnv:
    """Build the task's scene, with one of Isaac Lab's environments for each slot."""
    start_app()
    skip_gradient_kernels()
    # Isaac Lab can be imported only after those two calls.
    from .batched.env import IsaacBatchedEnv
    from .registered.env import open_registered

    if source.is_batched:
        return IsaacBatchedEnv(source, size, structure)
    return open_registered(source, size, structure)
