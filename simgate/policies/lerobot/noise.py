"""Draw the noise of a diffusion or flow-matching policy from each episode's own generator."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_UNIFORM = (torch.rand, torch.rand_like)
_NORMAL = (torch.randn, torch.randn_like)


class NoiseByRow(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Inside this context, each row of a random tensor comes from its own generator.

    A row gets what `torch.manual_seed` would give a batch of one on a CPU, whatever the device. Other kinds of draw,
    such as `torch.multinomial`, are left as they are.
    """

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        super().__init__()
        self._generators = generators

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        is_draw = function in _UNIFORM or function in _NORMAL or (function is torch.normal and "size" in kwargs)
        if not is_draw or kwargs.get("generator") is not None or kwargs.get("out") is not None:
            return function(*args, **kwargs)

        layout = function(*args, **kwargs | {"device": "meta"})  # This has the shape and the type, and draws nothing.
        if len(self._generators) > 1 and layout.shape[:1] != (len(self._generators),):
            return function(*args, **kwargs)
        noise = torch.empty(layout.shape, dtype=layout.dtype, device="cpu")
        for row, generator in zip(noise.view(len(self._generators), -1), self._generators, strict=True):
            if function in _UNIFORM:
                row.uniform_(generator=generator)
            elif function in _NORMAL:
                row.normal_(generator=generator)
            else:
                moments = dict(zip(("mean", "std"), args, strict=False)) | kwargs
                row.normal_(moments["mean"], moments["std"], generator=generator)
        is_like_input = bool(args) and isinstance(args[0], torch.Tensor)
        return noise.to(kwargs.get("device") or (args[0].device if is_like_input else "cpu"))
