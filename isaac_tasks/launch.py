"""Start Isaac Lab through its own launcher. With full Isaac Sim, that has to come before any task is imported."""

import functools
import importlib.util
from contextlib import AbstractContextManager, nullcontext
from typing import Any


@functools.cache
def start_app() -> Any:
    """Isaac Sim, where it is installed. It runs for as long as the process, since it cannot start twice."""
    if importlib.util.find_spec("isaacsim") is None:
        return None
    from isaaclab.app import AppLauncher

    return AppLauncher(headless=True, enable_cameras=True)


def launched(config: Any) -> AbstractContextManager[Any]:
    """Isaac Lab 3 then starts whichever back ends the configuration asks for."""
    from isaaclab import app

    launch = getattr(app, "launch_simulation", None)
    running: AbstractContextManager[Any] = launch(config, {"device": config.sim.device}) if launch else nullcontext()
    return running
