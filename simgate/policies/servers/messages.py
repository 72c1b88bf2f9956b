"""Build the message that a manifest's `request` describes, and read the actions out of the server's answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import INSTRUCTION, Floats, Ints, Observations
from simgate.policies.base import PROMPT, PolicyError

CHANNELS_FIRST = ":chw"
"""The suffix on an image's name in a `request` that sends it with its channels first."""


def build_message(
    request: Mapping[str, Any],
    observations: Observations,
    rows: Ints,
    format_array: Callable[[NDArray[Any]], object],
    format_texts: Callable[[list[str], bool], object],
    prompt: str,
    nested: bool = False,
) -> dict[str, object]:
    """Return `request` with each name replaced by its value for these rows.

    The protocols lay values out differently. `format_array` gets an array of shape (rows, ...), and `format_texts`
    gets each row's instruction or `prompt`, and whether it is nested below another key.
    """
    message: dict[str, object] = {}
    for key, source in request.items():
        if isinstance(source, Mapping):
            message[key] = build_message(source, observations, rows, format_array, format_texts, prompt, nested=True)
        elif source == PROMPT:
            message[key] = format_texts([prompt] * len(rows), nested)
        elif source == INSTRUCTION and observations[INSTRUCTION].dtype == object:
            message[key] = format_texts(observations[INSTRUCTION][rows].tolist(), nested)
        else:
            message[key] = format_array(_gather(source, observations, rows))
    return message


def _gather(source: str | Sequence[str], observations: Observations, rows: Ints) -> NDArray[Any]:
    """Return some rows of one observation, or of several concatenated. Bytes stay bytes, and all else is float32."""
    names = [source] if isinstance(source, str) else source
    parts = [observations[name.removesuffix(CHANNELS_FIRST)][rows] for name in names]
    values = np.concatenate(parts, axis=-1)
    if isinstance(source, str) and source.endswith(CHANNELS_FIRST):
        values = np.moveaxis(values, -1, 1)
    return values if values.dtype == np.uint8 else values.astype(np.float32)


def read_actions(answer: object, keys: Sequence[str], ndim: int) -> Floats:
    """Concatenate the answer's arrays under `keys`, or take its only array if no key is named.

    The result has `ndim` axes, of which the last two are (steps, action width). An array may lack the axis of steps.
    """
    if not isinstance(answer, Mapping):
        raise PolicyError(f"the server answered with a {type(answer).__name__}, and not with a map")
    if not keys and len(answer) != 1:
        raise PolicyError(f"the server's answer has {_list_keys(answer)}: list them in order, under `reply`")

    parts = [_read_array(answer, key, ndim) for key in keys or answer]
    if len({part.shape[:-1] for part in parts}) > 1:
        shapes = [part.shape for part in parts]
        raise PolicyError(f"the server's arrays have the shapes {shapes}, which do not line up")
    return np.concatenate(parts, axis=-1).astype(np.float64)


def _read_array(answer: Mapping[Any, Any], key: str, ndim: int) -> NDArray[Any]:
    if key not in answer:
        raise PolicyError(f"the server's answer has no '{key}'. It has: {_list_keys(answer)}")
    values = np.asarray(answer[key])
    is_numeric = values.dtype.kind in "biuf"
    if not is_numeric or values.ndim not in (ndim - 1, ndim):
        raise PolicyError(f"the server's '{key}' is {values.dtype} of shape {values.shape}, and no chunk of actions")
    return values if values.ndim == ndim else values[..., None, :]


def _list_keys(answer: Mapping[Any, Any]) -> str:
    return ", ".join(map(str, answer))[:200]
