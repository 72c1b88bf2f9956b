"""Keep a GPU's arithmetic the same, whatever a task or a library has set in torch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def full_precision(device_name: str) -> Iterator[None]:
    """Keep a GPU from rounding to TF32 in the block, and from choosing its kernels by how fast they happen to run."""
    with ExitStack() as stack:
        if device_name.startswith("cuda"):
            for owner, name, value in _settings():
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        yield


def _settings() -> list[tuple[Any, str, object]]:
    """List torch's switches, each as its owner, its name and the value that it needs."""
    import torch

    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    kernel_choice = [(cudnn, "enabled", True), (cudnn, "benchmark", False), (cudnn, "deterministic", True)]
    if not hasattr(cudnn, "conv"):
        return [*kernel_choice, (matmul, "allow_tf32", False), (cudnn, "allow_tf32", False)]
    # From torch 2.9, reading `allow_tf32` raises once any code has set one of these.
    return [*kernel_choice, *((owner, "fp32_precision", "ieee") for owner in (matmul, cudnn.conv, cudnn.rnn))]
