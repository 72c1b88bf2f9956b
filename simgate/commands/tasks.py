"""What `simgate tasks` does."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from simgate.commands.layout import hanging, table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import printable
from simgate.workspace.folder import WorkspaceFolder


def tasks(workspace: WorkspaceFolder, name: str | None = None) -> CommandOutput:
    """List the tasks, or show one's observations, action and faults."""
    from simgate.tasks.registry import tasks_of

    if name is None:
        return _list_tasks(workspace)
    task = tasks_of(workspace).find(name)
    spec, actions = task.spec, task.spec.actions
    shapes = {name: (width,) for name, width in spec.observations.items()} | spec.images
    document = {
        "name": name,
        "kind": task.kind,
        "control_hz": round(1 / spec.period_s, 6),
        "time_limit_s": spec.time_limit_s,
        "observations": [{"name": key, "shape": shape, "unit": spec.units.get(key)} for key, shape in shapes.items()],
        "action": {"size": actions.size, "discrete": actions.discrete, "mode": actions.mode, "scale": actions.scale}
        | {"low": _finite(actions.low, actions.size), "high": _finite(actions.high, actions.size)},
        "faults": {fault: targets for fault in spec.faults.named if (targets := spec.targets(fault))},
        "lacks": {fault: spec.needs(fault) for fault in spec.faults.named if not spec.targets(fault)},
        "monitors": spec.monitors,
        "stages": spec.stages,
        "expert": spec.expert or None,
        "safety_layer": actions.can_stop,
        "parameters": [{"name": name, **vars(parameter)} for name, parameter in spec.parameters.items()],
        "metrics": [
            {"name": name, "unit": metric.unit, "better": metric.better, "range": [metric.low, metric.high]}
            for name, metric in spec.all_metrics.items()
        ],
        "notes": task.description.notes,
    }
    if task.kind == "imported":
        return CommandOutput({"name": name, "kind": task.kind}, [f"The episodes of {name} are imported."])
    return CommandOutput(document, _shown(document))


def _list_tasks(workspace: WorkspaceFolder) -> CommandOutput:
    """A task whose file cannot be read is listed too, and so is each plug-in."""
    from simgate.gate.plugin_code import plugin_code
    from simgate.tasks.registry import tasks_of

    known = tasks_of(workspace)
    kinds = {}
    for name in known:
        try:
            kinds[name] = known[name].kind
        except InputError:
            kinds[name] = "broken"
    plugins = {code.label: code.origin for code in plugin_code(workspace)}
    lines = table(("task", "kind"), kinds.items())
    lines += ["", *table(("plug-in", "from"), plugins.items())] if plugins else []
    document = {
        "tasks": [{"name": name, "kind": kind} for name, kind in kinds.items()],
        "plugins": [{"name": label, "origin": origin} for label, origin in plugins.items()],
    }
    return CommandOutput(document, lines)


def _finite(ends: Sequence[float] | float, size: int) -> list[float | None]:
    return [end if math.isfinite(end) else None for end in (ends if isinstance(ends, Sequence) else [ends] * size)]


def _shown(task: dict[str, Any]) -> Iterator[str]:
    def short(values: Sequence[float | None] | None) -> str:
        listed = ["none" if value is None else f"{value:g}" for value in values or [None]]
        return listed[0] if len(set(listed)) == 1 else ", ".join(listed)

    action, by_targets = task["action"], dict[tuple[str, ...], list[str]]()
    yield f"{task['name']} ({task['kind']}): {task['control_hz']:g} Hz, for at most {task['time_limit_s']:g} s"
    rows = [(one["name"], " × ".join(map(str, one["shape"])), one["unit"] or "") for one in task["observations"]]
    yield from table(("observation", "shape", "unit"), rows)
    mode = "discrete" if action["discrete"] else action["mode"] or "of no stated mode"
    yield (
        f"Action: {action['size']}, {mode}. Low: {short(action['low'])}. High: {short(action['high'])}. "
        f"Scale: {short(action['scale'])}."
    )
    if task["parameters"]:
        parameters = [
            (keys["name"], f"{keys['default']:g}", f"{keys['low']:g} to {keys['high']:g}", keys["unit"])
            for keys in task["parameters"]
        ]
        yield from table(("parameter", "default", "range", "unit"), parameters)
    metrics = [
        (keys["name"], keys["better"], f"{keys['range'][0]:g} to {keys['range'][1]:g}", keys["unit"])
        for keys in task["metrics"]
    ]
    yield from table(("metric", "better", "range", "unit"), metrics)
    for fault, targets in task["faults"].items():
        by_targets.setdefault(targets, []).append(fault)
    yield f"Monitors: {', '.join(task['monitors']) or 'none'}."
    yield "Faults:"
    yield from (
        hanging("On", f"{', '.join(targets)}: {', '.join(faults)}", 3) for targets, faults in by_targets.items()
    )
    for need in dict.fromkeys(task["lacks"].values()):
        faults = ", ".join(fault for fault, its_need in task["lacks"].items() if its_need == need)
        yield hanging("For", f"{faults} it lacks {need}.", 4)
    yield from (printable(f"Note: {note}.") for note in task["notes"])
