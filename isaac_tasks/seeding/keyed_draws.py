"""Answer torch's random functions with numbers that simgate chooses, while a task's own code runs.

Isaac Lab draws for many environments at once, as in `torch.rand(len(env_ids), 3)`, from a stream that they all share.
Under `KeyedDraws` each row of such a draw comes from its own episode's seed. Under `MidpointDraws` every value is the
middle of its range.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from simgate.system.keyed_random import keyed_fractions, mix


class _CannotAnswer(Exception):
    """The draw has no row for each environment."""


class ValuePerSlot(float):
    """A number for a task's configuration that differs between environments. It works only as a bound of `uniform_`.

    To any other code it is NaN.
    """

    values: torch.Tensor
    was_drawn_from = False

    def __new__(cls, values: torch.Tensor) -> "ValuePerSlot":
        number = super().__new__(cls, math.nan)
        number.values = values
        return number


class _ChosenDraws(TorchFunctionMode):  # type: ignore[misc]
    """Makes every kind of draw from `fractions`. A draw that it cannot answer comes from torch's global stream."""

    def __init__(self) -> None:
        super().__init__()
        self.draw_count = 0

    def fractions(self, shape: Sequence[int], device: Any) -> torch.Tensor:
        """Return values between 0 and 1, both excluded, in double precision."""
        raise NotImplementedError

    def bound(self, value: float, shape: Sequence[int]) -> Any:
        """Return what stands for one end of a range in a draw of this shape."""
        return value

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        replacement = _REPLACEMENTS.get(function)
        if not replacement:
            return function(*args, **(kwargs or {}))
        # A task's own generator would follow no seed.
        options = {name: value for name, value in (kwargs or {}).items() if name != "generator"}
        try:
            values = replacement(self, *args, **options)
        except _CannotAnswer:
            return function(*args, **options)
        self.draw_count += 1
        return values


class MidpointDraws(_ChosenDraws):
    """Gives the median of every draw: the middle of a range, or the mean of a normal distribution."""

    def fractions(self, shape: Sequence[int], device: Any) -> torch.Tensor:
        return torch.full(tuple(shape), 0.5, dtype=torch.float64, device=device)


class KeyedDraws(_ChosenDraws):
    """Gives each row of a draw values that depend only on that row's key, and on how many draws came before."""

    def __init__(self, keys: torch.Tensor, env_ids: Any) -> None:
        """Take a 64-bit key for every environment of the scene, and the `env_ids` that the code is called for."""
        super().__init__()
        self._keys = keys
        self._ids_by_row_count = {len(keys): slice(None), len(keys[env_ids]): env_ids}
        self.is_paused = False
        """Whether other `KeyedDraws` are active inside these. What those pass on is then not for these to answer."""

    def fractions(self, shape: Sequence[int], device: Any) -> torch.Tensor:
        if self.is_paused or not shape or shape[0] not in self._ids_by_row_count:
            raise _CannotAnswer
        draw_keys = mix(self._keys[self._ids_by_row_count[shape[0]]] + self.draw_count)
        return keyed_fractions(draw_keys, math.prod(shape[1:]), float).reshape(shape).to(device)

    def bound(self, value: float, shape: Sequence[int]) -> Any:
        if not isinstance(value, ValuePerSlot):
            return value
        value.was_drawn_from = True
        column_shape = (-1, *[1] * len(shape[1:]))
        return value.values[self._ids_by_row_count[shape[0]]].reshape(column_shape)


# Each function below takes the arguments of the one in torch that it replaces.


def _uniform_in_place(draws: _ChosenDraws, tensor: torch.Tensor, *bounds: float, **named: float) -> torch.Tensor:
    limits = {"from": 0.0, "to": 1.0} | dict(zip(("from", "to"), bounds, strict=False)) | named
    fractions = draws.fractions(tensor.shape, tensor.device)
    low = draws.bound(limits["from"], tensor.shape)
    high = draws.bound(limits["to"], tensor.shape)
    return tensor.copy_(low + fractions * (high - low))


def _normal_in_place(draws: _ChosenDraws, tensor: torch.Tensor, mean: Any = 0.0, std: Any = 1.0) -> torch.Tensor:
    return tensor.copy_(mean + std * torch.special.ndtri(draws.fractions(tensor.shape, tensor.device)))


def _integers_in_place(draws: _ChosenDraws, tensor: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    return tensor.copy_(low + (draws.fractions(tensor.shape, tensor.device) * (high - low)).floor())


def _normal(draws: _ChosenDraws, mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> torch.Tensor:
    if size is not None:
        return _normal_in_place(draws, torch.empty(size, **options), mean, std)
    tensors = [value for value in (mean, std) if isinstance(value, torch.Tensor)]
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return _normal_in_place(draws, tensors[0].new_empty(shape), mean, std)


def _randint(draws: _ChosenDraws, *args: Any, **options: Any) -> torch.Tensor:
    bounds = list(args)
    size = options.pop("size") if "size" in options else bounds.pop()
    low, high = _integer_bounds(bounds, options)
    options["dtype"] = options.get("dtype") or torch.int64
    return _integers_in_place(draws, torch.empty(size, **options), low, high)


def _randint_like(draws: _ChosenDraws, input: torch.Tensor, *bounds: Any, **options: Any) -> torch.Tensor:
    low, high = _integer_bounds(list(bounds), options)
    return _integers_in_place(draws, torch.empty_like(input, **options), low, high)


def _integer_bounds(positional: list[Any], options: dict[str, Any]) -> tuple[Any, Any]:
    """Take `low` and `high` out of the arguments. A single positional bound is the upper one, unless that is named."""
    high = options.pop("high") if "high" in options else positional.pop()
    low = positional.pop() if positional else options.pop("low", 0)
    return low, high


def _bernoulli(draws: _ChosenDraws, input: torch.Tensor, p: Any = None) -> torch.Tensor:
    probabilities = input if p is None else p
    return (draws.fractions(input.shape, input.device) < probabilities).to(input.dtype)


def _multinomial(draws: _ChosenDraws, input: torch.Tensor, num_samples: int, replacement: bool = False) -> torch.Tensor:
    if not replacement and num_samples > 1:
        raise _CannotAnswer
    cumulative = input.double().cumsum(dim=-1)
    fractions = draws.fractions((*input.shape[:-1], num_samples), input.device)
    return torch.searchsorted(cumulative, fractions * cumulative[..., -1:])


def _filling(make_empty: Callable[..., torch.Tensor], fill: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Return a replacement for a function that takes the same arguments as `make_empty`."""
    return lambda draws, *args, **options: fill(draws, make_empty(*args, **options))


_REPLACEMENTS: dict[Any, Callable[..., torch.Tensor]] = {
    torch.rand: _filling(torch.empty, _uniform_in_place),
    torch.rand_like: _filling(torch.empty_like, _uniform_in_place),
    torch.randn: _filling(torch.empty, _normal_in_place),
    torch.randn_like: _filling(torch.empty_like, _normal_in_place),
    torch.Tensor.uniform_: _uniform_in_place,
    torch.Tensor.normal_: _normal_in_place,
    torch.normal: _normal,
    torch.randint: _randint,
    torch.randint_like: _randint_like,
    torch.bernoulli: _bernoulli,
    torch.Tensor.bernoulli: _bernoulli,
    torch.multinomial: _multinomial,
    torch.Tensor.multinomial: _multinomial,
}
