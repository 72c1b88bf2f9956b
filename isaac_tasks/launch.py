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
    """Return a context in which a scene can be built, with the back ends that `config` asks for."""
    from isaaclab import app

    launch_simulation = getattr(app, "launch_simulation", None)
    if not launch_simulation:
        _open_new_stage(config)
        return nullcontext()
    context: AbstractContextManager[Any] = launch_simulation(config, launcher_arguments(config))
    return context


def launcher_arguments(config: Any) -> dict[str, Any]:
    """Return the arguments of Isaac Lab 3's launcher.

    The launcher does not look whether Isaac Sim is running. Unless it is told, `presets: physx` selects the PhysX that
    runs without Isaac Sim, and the two cannot share a process.
    """
    return {"device": config.sim.device, "require_kit": start_app() is not None}


def _open_new_stage(config: Any) -> None:
    """Clear away the last scene, which Isaac Lab 2 leaves on Isaac Sim's stage when an environment closes."""
    import carb
    import omni.usd

    if not getattr(config.sim, "create_stage_in_memory", False):
        omni.usd.get_context().new_stage()
    carb.settings.get_settings().set_bool("/isaaclab/render/rtx_sensors", False)  # A camera sets it again.
