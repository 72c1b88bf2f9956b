"""Compare a manifest with its task. A wrong interface looks just like a bad policy."""

import math
from collections.abc import Iterator

import numpy as np

from simgate.errors import suggest
from simgate.policies.manifest import Manifest
from simgate.system.text import some
from simgate.tasks.spec import TaskSpec

_SPELLINGS = {
    **dict.fromkeys(("metre", "metres", "meter", "meters"), "m"),
    **dict.fromkeys(("radian", "radians"), "rad"),
    **dict.fromkeys(("degree", "degrees", "°"), "deg"),
    **dict.fromkeys(("newton", "newtons"), "n"),
}


def mismatches(manifest: Manifest, task: TaskSpec) -> Iterator[str]:
    offered, takes = [*task.observations, *task.images], manifest.takes
    for name in takes:
        if name not in offered:
            yield f"observations: the task has no '{name}'. {suggest(name, offered)}"
    ours, theirs = [name for name in takes if name in task.observations], [n for n in task.observations if n in takes]
    if task.ordered and manifest.kind in ("onnx", "torchscript") and ours != theirs and not manifest.reordered:
        yield (
            f"observations: the order is {', '.join(ours)}, and the task's is {', '.join(theirs)}. "
            "If it was trained that way, add `reordered: true` to its manifest, and give that with --manifest."
        )
    for name, unit in manifest.units.items():
        if name not in takes:
            yield f"units: it does not take '{name}'. {suggest(name, takes)}"
        elif name in task.units and not same_unit(unit, task.units[name]):
            yield f"units: it takes {name} in {unit}, and the task gives it in {task.units[name]}."
    action, actions = manifest.action, task.actions
    if action.mode and actions.mode and action.mode != actions.mode:
        yield f"action.mode: its actions are {action.mode}, and the task takes them as {actions.mode}."
    if len(action.scale) not in (0, 1, actions.size):
        yield f"action.scale: it has {len(action.scale)} values, and the task's action has {actions.size}."
    elif action.scale and actions.scale and not np.allclose(action.scale, actions.scale, rtol=1e-3, atol=0):
        stated, applied = (", ".join(f"{value:g}" for value in scale) for scale in (action.scale, actions.scale))
        yield f"action.scale: it was trained for {stated}, and the task applies {applied}."
    if manifest.control_hz and not math.isclose(manifest.control_hz * task.period_s, 1, rel_tol=5e-3):
        yield f"control_hz: it runs at {manifest.control_hz:g} Hz, and the task at {1 / task.period_s:.4g} Hz."


def unchecked(manifest: Manifest, task: TaskSpec) -> list[str]:
    """What the manifest or the task does not state, so that a mismatch would go unseen."""
    unitless = [name for name in manifest.takes if name in task.observations and name != task.echo]
    unitless = [name for name in unitless if name not in manifest.units or name not in task.units]
    stated = {
        "the control rate": manifest.control_hz,
        "the action's mode": task.actions.discrete or (manifest.action.mode and task.actions.mode),
        "the action's scale": task.actions.discrete or (manifest.action.scale and task.actions.scale),
        f"the unit of {some(unitless, 3)}": not unitless,
    }
    return [] if manifest.kind == "imported" else [what for what, given in stated.items() if not given]


def same_unit(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _plain(unit: str) -> list[str]:
    return [_SPELLINGS.get(part, part) for part in unit.lower().replace(" ", "").split("/")]
