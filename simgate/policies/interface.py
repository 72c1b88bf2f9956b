"""Compare a manifest with its task before any rollout, because a wrong interface looks just like a bad policy."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from simgate.arrays import INSTRUCTION
from simgate.errors import suggest
from simgate.policies.inputs import ImageInput, ModelInput
from simgate.policies.manifest import Manifest
from simgate.policies.servers.selections import parts_of, selections_in
from simgate.system.text import short_list
from simgate.tasks.spec import TaskSpec

_SCALE_TOLERANCE = 1e-3
_RATE_TOLERANCE = 5e-3
"""Both tolerances are relative."""
_KINDS_WITH_ONE_VECTOR = ("onnx", "torchscript")
"""These take their observations concatenated, so the order matters."""
_UNIT_SYMBOLS = {
    **dict.fromkeys(("metre", "metres", "meter", "meters"), "m"),
    **dict.fromkeys(("radian", "radians"), "rad"),
    **dict.fromkeys(("degree", "degrees", "°"), "deg"),
    **dict.fromkeys(("newton", "newtons"), "n"),
}


def find_mismatches(manifest: Manifest, task: TaskSpec) -> Iterator[str]:
    """Yield a message for each point on which the manifest and the task disagree."""
    yield from _observation_mismatches(manifest, task)
    yield from _request_mismatches(manifest.request, task)
    yield from _unit_mismatches(manifest, task)
    yield from _action_mismatches(manifest, task)
    if manifest.control_hz and not math.isclose(manifest.control_hz * task.period_s, 1, rel_tol=_RATE_TOLERANCE):
        task_hz = 1 / task.period_s
        yield f"control_hz: it runs at {manifest.control_hz:g} Hz, and the task at {task_hz:.4g} Hz."


def find_swapped_images(inputs: Mapping[str, ModelInput], task: TaskSpec) -> Iterator[str]:
    """Yield a message for each input of a model that is named after one of the task's images, and would get another."""
    views_by_name = {group: view for view, group in task.view_groups.items()} | {view: view for view in task.images}
    for name, model_input in inputs.items():
        view = views_by_name.get(name)
        if view and isinstance(model_input, ImageInput) and model_input.name != view:
            yield f"observations: the model takes the image '{view}', and the manifest lists '{model_input.name}'."


def _observation_mismatches(manifest: Manifest, task: TaskSpec) -> Iterator[str]:
    available = task.observation_names
    inputs = manifest.observation_names
    for name in inputs:
        if name == INSTRUCTION and name not in available:
            yield (
                "observations: the task has no instruction. Give its file the key `instruction`: a text, a list of "
                "wordings, or {signal: NAME} for one of the environment's texts."
            )
        elif name not in available:
            yield f"observations: the task has no '{name}'. {suggest(name, available)}"

    if task.has_instruction and INSTRUCTION in inputs:
        if manifest.prompt:
            yield "prompt: it takes the task's `instruction`, so leave out this fixed text."
        if _joins_instruction(manifest.request):
            yield "request: `instruction` is a text, and cannot be in a list. Give it a key of its own."

    policy_order = [name for name in inputs if name in task.observations]
    task_order = [name for name in task.observations if name in inputs]
    order_matters = task.ordered and manifest.kind in _KINDS_WITH_ONE_VECTOR
    if order_matters and policy_order != task_order and not manifest.reordered:
        yield (
            f"observations: the order is {', '.join(policy_order)}, and the task's is {', '.join(task_order)}. "
            "If it was trained that way, add `reordered: true` to its manifest, and give that with --manifest."
        )


def _joins_instruction(source: object) -> bool:
    """Return whether a server's `request`, or a part of it, has the instruction in a list to concatenate."""
    if isinstance(source, Mapping):
        return any(map(_joins_instruction, source.values()))
    return isinstance(source, list) and INSTRUCTION in source


def _request_mismatches(request: Mapping[str, object], task: TaskSpec) -> Iterator[str]:
    """Check the slices and the lists in a server's `request`."""
    for key, source in request.items():
        if isinstance(source, Mapping):
            yield from _request_mismatches(source, task)
            continue
        selections = list(selections_in(source))
        image_count = sum(selection.name in task.images for selection in selections)
        if 0 < image_count < len(parts_of(source)):
            yield f"request: {key} joins an image to what is no image."
        for selection in selections:
            width = task.observations.get(selection.name)
            if selection.columns and width is None and selection.name in (*task.images, INSTRUCTION):
                yield f"request: {selection.text}: only a vector can be sliced."
            elif width is not None and not selection.fits(width):
                yield f"request: {selection.text} is empty or out of range, since {selection.name} has {width} values."


def _unit_mismatches(manifest: Manifest, task: TaskSpec) -> Iterator[str]:
    inputs = manifest.observation_names
    for name, unit in manifest.units.items():
        if name not in inputs:
            yield f"units: it does not take '{name}'. {suggest(name, inputs)}"
        elif name in task.units and not same_unit(unit, task.units[name]):
            yield f"units: it takes {name} in {unit}, and the task gives it in {task.units[name]}."


def _action_mismatches(manifest: Manifest, task: TaskSpec) -> Iterator[str]:
    trained = manifest.action
    applied = task.actions
    if trained.mode and applied.mode and trained.mode != applied.mode:
        yield f"action.mode: its actions are {trained.mode}, and the task takes them as {applied.mode}."

    if len(trained.scale) not in (0, 1, applied.size):
        yield f"action.scale: it has {len(trained.scale)} values, and the task's action has {applied.size}."
    elif trained.scale and applied.scale and not _same_scale(trained.scale, applied.scale):
        trained_text = _format_numbers(trained.scale)
        applied_text = _format_numbers(applied.scale)
        yield f"action.scale: it was trained for {trained_text}, and the task applies {applied_text}."


def _same_scale(trained: Sequence[float], applied: Sequence[float]) -> bool:
    return np.allclose(trained, applied, rtol=_SCALE_TOLERANCE, atol=0)


def _format_numbers(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def unstated_interface_parts(manifest: Manifest, task: TaskSpec) -> list[str]:
    """List what the manifest or the task does not state, so that a mismatch in it would be missed."""
    if manifest.kind == "imported":
        return []
    unstated = []
    if not manifest.control_hz:
        unstated.append("the control rate")
    if not task.actions.discrete:
        if not (manifest.action.mode and task.actions.mode):
            unstated.append("the action's mode")
        if not (manifest.action.scale and task.actions.scale):
            unstated.append("the action's scale")

    need_unit = [name for name in manifest.observation_names if name in task.observations and name != task.echo]
    lack_unit = [name for name in need_unit if name not in manifest.units or name not in task.units]
    if lack_unit:
        unstated.append(f"the unit of {short_list(lack_unit, 3)}")
    return unstated


def same_unit(first: str, second: str) -> bool:
    """Return whether two texts name the same unit, as `m/s` and `Metres / s` do."""
    return _unit_symbols(first) == _unit_symbols(second)


def _unit_symbols(unit: str) -> list[str]:
    parts = unit.lower().replace(" ", "").split("/")
    return [_UNIT_SYMBOLS.get(part, part) for part in parts]
