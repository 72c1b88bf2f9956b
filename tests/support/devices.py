"""Run the tests of tensors on a GPU where torch finds one, and on torch's CPU elsewhere."""

from contextlib import contextmanager

import pytest

from simgate.system.devices import torch_device


def engine_device():
    """Return the device that Isaac Lab would run on. Set `CUDA_VISIBLE_DEVICES=` to test the CPU beside a GPU."""
    from simgate.isaac_tasks.tensors import default_device  # noqa: TID251

    return torch_device(default_device())


def gpu_or_skip():
    """Return the first GPU, or skip the test."""
    device = engine_device()
    if device.name == "cpu":
        pytest.skip("torch finds no GPU")
    return device


@contextmanager
def switched(owner, name, value):
    """Set one of torch's switches in a block. `monkeypatch` cannot undo that, since it is no real attribute."""
    usual_value = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual_value)
