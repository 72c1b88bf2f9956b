"""Start every wave at the same step of training, and notice a task whose difficulty may depend on that step.

Isaac Lab counts its steps from the start of the process. A term that ramps with that count is a curriculum which no
configuration shows. Left alone, it would be at its easiest, and would differ between two checkpoints' waves.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from simgate.tasks.config_changes import STEP_COUNTER

_COUNTERS = ("common_step_counter", "_sim_step_counter")
_KNOWN_PACKAGES = ("isaaclab", "isaaclab_tasks", "simgate")
"""Outside their curricula, the stock tasks read the counters only for caches, file names and a reward."""
_CURRICULUM_MODULE = "isaaclab.managers.curriculum_manager"


class StepCounters:
    """Isaac Lab's counts of control steps and of physics steps."""

    def __init__(self, env: Any, training_step: int | None) -> None:
        """`training_step` is the binding's key of that name."""
        self._env = env
        self._training_step = training_step
        self._was_read = False

    @property
    def undecided(self) -> list[str]:
        """The counter's name, if the task's own code was seen to read it and the binding gives it no value."""
        return [STEP_COUNTER] if self._was_read and self._training_step is None else []

    def rewind(self) -> None:
        """Set the counters for a new wave."""
        self._env.common_step_counter = self._training_step or 0
        self._env._sim_step_counter = self._env.common_step_counter * self._env.cfg.decimation

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Notice any read of a counter within the block."""
        env_class = type(self._env)
        properties = {name: self._watching_property(name) for name in _COUNTERS}
        self._env.__class__ = type(env_class.__name__, (env_class,), properties)
        try:
            yield
        finally:
            self._env.__class__ = env_class

    def _watching_property(self, name: str) -> property:
        def read(env: Any) -> int:
            self._was_read = self._was_read or _is_own_code(_calling_modules()[1:])
            count: int = vars(env)[name]
            return count

        def write(env: Any, count: int) -> None:
            vars(env)[name] = count

        return property(read, write)


def _calling_modules() -> list[str]:
    """Return the module of each function on the stack, starting with the caller's."""
    modules = []
    frame = inspect.currentframe()
    while frame and frame.f_back:
        frame = frame.f_back
        modules.append(frame.f_globals.get("__name__", ""))
    return modules


def _is_own_code(modules: list[str]) -> bool:
    """Return whether the innermost of these modules is the team's. A curriculum runs only if the binding keeps it."""
    package, _, _ = modules[0].partition(".")
    return package not in _KNOWN_PACKAGES and _CURRICULUM_MODULE not in modules
