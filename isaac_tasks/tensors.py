"""Convert between simgate's NumPy arrays and Isaac Lab's tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from simgate.arrays import Floats


def default_device() -> str:
    """Return the first GPU if there is one, or else the CPU."""
    return "cuda:0" if torch.cuda.is_available() else "cpu"


def as_tensor(values: object, env: Any) -> torch.Tensor:
    """Return the values as a float32 tensor on the environment's device."""
    return torch.as_tensor(np.ascontiguousarray(values, dtype=np.float32), device=env.device)


def as_ids(indices: Sequence[int], env: Any) -> torch.Tensor:
    """Return indices of environments, joints or bodies as the int32 tensor that Isaac Lab takes."""
    return torch.tensor(indices, dtype=torch.int32, device=env.device)


def as_float64(proxy: Any) -> Floats:
    """Copy one of Isaac Lab's array proxies, on any device, to a float64 array."""
    return np.array(proxy.torch.cpu().numpy(), dtype=np.float64)


def unwrapped(values: Any) -> torch.Tensor:
    """Return the tensor behind one of Isaac Lab 3's array proxies, with no copy. Isaac Lab 2 gives plain tensors."""
    return getattr(values, "torch", values)


def as_numpy(values: Any) -> NDArray[Any]:
    """Copy a tensor or an array proxy, on any device, to an array of the same dtype."""
    return np.array(unwrapped(values).detach().cpu().numpy())
