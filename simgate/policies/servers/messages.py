"""Build the values that a manifest's `request` describes, and read the actions out of the server's answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.policies.base import PROMPT, PolicyError
from simgate.policies.servers.history import LookBack
from simgate.policies.servers.selections import parse_selection, parts_of


def request_value(source: Any, episode: LookBack, prompt: str, ticks_ago: int = 0) -> str | NDArray[Any]:
    """Return one value of a `request` for one episode: a text, or its observations and constants concatenated.

    Bytes stay bytes, and all other numbers are float32.
    """
    if source == PROMPT:
        return prompt
    arrays = []
    for part in parts_of(source):
        if not isinstance(part, str):
            arrays.append(np.array([part], np.float32))
            continue
        selection = parse_selection(part)
        observation = episode(selection.name, ticks_ago)
        if isinstance(observation, str):
            return str(observation)
        arrays.append(selection.take(observation))
    values = np.concatenate(arrays, axis=-1)
    return values if values.dtype == np.uint8 else values.astype(np.float32)


def read_actions(answer: object, keys: Sequence[str], ndim: int) -> Floats:
    """Concatenate the answer's arrays under `keys`, or take its only array if no key is named.

    The result has `ndim` axes, of which the last two are (steps, action width). An array may lack the axis of steps.
    """
    if not isinstance(answer, Mapping):
        raise PolicyError(f"the server answered with a {type(answer).__name__}, and not with a map")
    if not keys and len(answer) != 1:
        raise PolicyError(f"the server's answer has {_list_keys(answer)}: list them in order, under `reply`")

    parts = [_read_array(answer, str(key), ndim) for key in keys or answer]
    if len({part.shape[:-1] for part in parts}) > 1:
        shapes = [part.shape for part in parts]
        raise PolicyError(f"the server's arrays have the shapes {shapes}, which do not line up")
    return np.concatenate(parts, axis=-1).astype(np.float64)


def _read_array(answer: Mapping[Any, Any], key: str, ndim: int) -> NDArray[Any]:
    selection = parse_selection(key)
    name = selection.name
    if name not in answer:
        raise PolicyError(f"the server's answer has no '{name}'. It has: {_list_keys(answer)}")
    values = np.asarray(answer[name])
    is_numeric = values.dtype.kind in "biuf"
    if not is_numeric or values.ndim not in (ndim - 1, ndim):
        raise PolicyError(f"the server's '{name}' is {values.dtype} of shape {values.shape}, and no chunk of actions")
    if not selection.fits(values.shape[-1]):
        raise PolicyError(f"`reply` has {key}, and the server's '{name}' has a width of {values.shape[-1]}")
    values = selection.take(values)
    return values if values.ndim == ndim else values[..., None, :]


def _list_keys(answer: Mapping[Any, Any]) -> str:
    return ", ".join(map(str, answer))[:200]
