"""Spend less time compiling and launching Warp's kernels. Nothing here changes what they compute."""

from collections.abc import Callable
from typing import Any

from .solver import solver


def skip_gradient_kernels() -> None:
    """Have Warp compile no backward pass, as Isaac Lab's own training scripts do.

    Warp reads this setting when a module of kernels is imported, so call it before anything imports Newton.
    """
    import warp

    warp.config.enable_backward = False


def replay_solver_steps(env: Any, env_ids: Any) -> None:
    """Step MuJoCo Warp from a recorded graph on a CPU, which Isaac Lab does only on a GPU.

    A step launches well over a hundred kernels. In a small batch, launching them from Python takes several times as
    long as running them. The arguments are those of an event term.
    """
    mujoco_solver = solver(env)
    if env.device != "cpu" or not mujoco_solver:
        return
    # A recording holds only Warp's work, and repeats the same work at every step.
    if mujoco_solver.update_data_interval > 1:
        return
    mujoco_solver.step = ReplayedStep(mujoco_solver.step)


class ReplayedStep:
    """A solver's `step`, recorded after its first call and replayed for as long as its arguments stay the same.

    The recording refers to the arrays of the model and the state, so it sees every value that is written to them later.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        self.launch_kernels = step
        self._arguments: tuple[object, ...] | None = None
        self._graph: Any = None

    def __call__(self, *arguments: object) -> None:
        import warp

        if arguments == self._arguments:
            warp.capture_launch(self._graph)
            return
        # Recording runs nothing. The real step comes first, so that the buffers it makes on first use exist.
        self.launch_kernels(*arguments)
        with warp.ScopedCapture(device="cpu") as capture:
            self.launch_kernels(*arguments)
        self._graph = capture.graph
        self._arguments = arguments
