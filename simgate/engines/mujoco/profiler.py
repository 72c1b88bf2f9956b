"""Switch off the profiler of MuJoCo's Python bindings, which takes a tenth of a small model's step."""

import ctypes

import mujoco

# MuJoCo's C API turns the timers off with a null `mjcb_time`. The bindings' own setter puts their clock back instead.
_CLOCK = ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._callbacks.__file__), "mjcb_time")


def disable_profiler_and_log() -> None:
    """Switch off the profiler and the log file. Call it after making an MjData, which switches the profiler on.

    It changes no result, and the steppers see every warning for themselves.
    """
    _CLOCK.value = None
    mujoco.set_mju_user_warning(_ignore)


def _ignore(message: str) -> None:
    pass
