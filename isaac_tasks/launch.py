"""Start Isaac Lab through its own launcher. With full Isaac Sim, that has to come before any task is imported."""

import functools
import importlib.util
from contextlib import AbstractContextManager, nullcontext
from typing import Any


@functools.cache
def start_app() -> Any:
    """Start Isaac Sim if it is installed. It runs for as long as the process, since it cannot start twice."""
    if importlib.util.find_spec("isaacsim") is None:
        return None
    from isaaclab.app import AppLauncher

    return AppLauncher(headless=True, enable_cameras=True)


def launched(config: Any) -> AbstractContextManager[Any]:
    """Return a context in which the back ends that `config` asks for are running. Only Isaac Lab 3 needs one."""
    from isaaclab import app

    launch_simulation = getattr(app, "launch_simulation", None)
    if not launch_simulation:
        return nullcontext()
    context: AbstractContextManager[Any] = launch_simulation(config, {"device": config.sim.device})
    return context
