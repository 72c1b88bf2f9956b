"""`simgate tasks`: list the tasks and plug-ins, or describe one task."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import check_line, labelled, table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable, short_list
from simgate.tasks.config_changes import ConfigChange, explain_undecided, rows_by_reason
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.tasks.spec import TaskSpec

_MAX_ROWS_FOR_A_REASON = 12
_KIND_WIDTH = 11


def tasks(workspace: WorkspaceFolder, name: str | None = None) -> CommandOutput:
    """List the tasks and plug-ins, or describe one task.

    Args:
        name: The task to describe: its observations, action, parameters, metrics and monitors, and the faults that it
            supports. The name of a binding of many gives a line for each of its tasks.
    """
    from simgate.tasks.registry import tasks_of

    if name is None:
        return _list_tasks(workspace)
    if name in tasks_of(workspace).members:
        return _describe_members(workspace, name)
    return _describe_task(workspace, name)


def _list_tasks(workspace: WorkspaceFolder) -> CommandOutput:
    """List the tasks and plug-ins. A task whose file cannot be read has the kind `broken`."""
    from simgate.gate.plugin_code import plugin_code
    from simgate.tasks.registry import tasks_of

    registry = tasks_of(workspace)
    kinds = {}
    for name in registry:
        try:
            kinds[name] = registry[name].kind
        except InputError:
            kinds[name] = "broken"
    plugin_origins = {code.label: code.origin for code in plugin_code(workspace)}

    binding_by_task = {task: binding for binding, members in registry.members.items() for task in members}
    lines = table(("task", "kind"), [(name, kind) for name, kind in kinds.items() if name not in binding_by_task])
    for binding, members in registry.members.items():
        lines += ["", f"{binding} binds {count(len(members), 'task')}:"]
        for kind in dict.fromkeys(kinds[name] for name in members):
            lines.append(labelled(kind, ", ".join(name for name in members if kinds[name] == kind), _KIND_WIDTH))
    if plugin_origins:
        lines += ["", *table(("plug-in", "from"), plugin_origins.items())]
    document = {
        "tasks": [{"name": name, "kind": kind, "binding": binding_by_task.get(name)} for name, kind in kinds.items()],
        "plugins": [{"name": label, "origin": origin} for label, origin in plugin_origins.items()],
    }
    return CommandOutput(document, lines)


def _describe_members(workspace: WorkspaceFolder, binding: str) -> CommandOutput:
    """Give a line to each task of a binding of many. The JSON describes each in full."""
    from simgate.tasks.registry import tasks_of

    registry = tasks_of(workspace)
    members = registry.members[binding]
    registry.open_all(members)
    described = [_describe_task(workspace, name).document for name in members]
    rows = []
    for task in described:
        if task["kind"] == "imported":
            rows.append((task["name"], task["kind"], "", "", "", ""))
            continue
        observations = short_list([observation["name"] for observation in task["observations"]], 4)
        timing = (f"{task['control_hz']:g} Hz", f"{task['time_limit_s']:g} s")
        rows.append((task["name"], task["kind"], *timing, task["action"]["size"], observations))
    lines = table(("task", "kind", "rate", "limit", "action", "observations"), rows)
    return CommandOutput({"name": binding, "tasks": described}, lines)


def _describe_task(workspace: WorkspaceFolder, task_name: str) -> CommandOutput:
    from simgate.rollout.failure_modes import recognised_modes
    from simgate.tasks.registry import tasks_of

    task = tasks_of(workspace).find(task_name)
    spec = task.spec
    if task.kind == "imported":
        return CommandOutput({"name": task_name, "kind": task.kind}, [f"The episodes of {task_name} are imported."])

    actions = spec.actions
    shapes = {name: (width,) for name, width in spec.observations.items()} | spec.images
    targets_by_fault = {fault: spec.targets(fault) for fault in spec.faults.fault_names}
    document = {
        "name": task_name,
        "kind": task.kind,
        "control_hz": round(1 / spec.period_s, 6),
        "time_limit_s": spec.time_limit_s,
        "observations": [
            {"name": name, "shape": shape, "unit": spec.units.get(name)} for name, shape in shapes.items()
        ],
        "action": {
            "size": actions.size,
            "discrete": actions.discrete,
            "mode": actions.mode,
            "scale": actions.scale,
            "low": _limits_json(actions.low, actions.size),
            "high": _limits_json(actions.high, actions.size),
        },
        "faults": {fault: targets for fault, targets in targets_by_fault.items() if targets},
        "lacks": {fault: spec.needs(fault) for fault, targets in targets_by_fault.items() if not targets},
        "monitors": spec.monitors,
        "stages": spec.stages,
        "instruction": _instruction_json(spec),
        "failure_modes": recognised_modes(spec),
        "expert": spec.expert or None,
        "safety_layer": actions.can_stop,
        "parameters": [{"name": name, **vars(parameter)} for name, parameter in spec.parameters.items()],
        "metrics": [
            {"name": name, "unit": metric.unit, "better": metric.better, "range": [metric.low, metric.high]}
            for name, metric in spec.all_metrics.items()
        ],
        "notes": task.description.notes,
        "config_changes": [vars(change) for change in task.description.config_changes],
        "undecided": list(task.description.undecided),
    }
    return CommandOutput(document, _task_lines(document))


def _instruction_json(spec: "TaskSpec") -> dict[str, Any] | None:
    if not spec.has_instruction:
        return None
    return {"wordings": spec.wordings, "signal": spec.instruction_signal or None}


def _limits_json(limits: Sequence[float] | float, size: int) -> list[float | None]:
    """Return a limit for each of the action's values. An infinite one is None, since JSON has no infinity."""
    if not isinstance(limits, Sequence):
        limits = [limits] * size
    return [limit if math.isfinite(limit) else None for limit in limits]


def _task_lines(task: dict[str, Any]) -> Iterator[str]:
    """Yield the description of a task, from its JSON document."""
    yield f"{task['name']} ({task['kind']}): {task['control_hz']:g} Hz, for at most {task['time_limit_s']:g} s"
    yield from table(("observation", "shape", "unit"), map(_observation_row, task["observations"]))
    if task["instruction"]:
        wordings = " or ".join(f"'{text}'" for text in task["instruction"]["wordings"])
        yield printable(f"Instruction: {wordings or 'from ' + task['instruction']['signal']}")
    yield _describe_action(task["action"])
    if task["parameters"]:
        yield from table(("parameter", "default", "range", "unit"), map(_parameter_row, task["parameters"]))
    yield from table(("metric", "better", "range", "unit"), map(_metric_row, task["metrics"]))
    monitors = ", ".join(task["monitors"]) or "none"
    yield f"Monitors: {monitors}."
    if task["stages"]:
        yield f"Stages: {', '.join(task['stages'])}."
    if task["failure_modes"]:
        yield printable(f"Failure modes that it recognises: {', '.join(task['failure_modes'])}.")

    yield "Faults:"
    for targets, faults in _group_faults(task["faults"]).items():
        yield labelled("On", f"{', '.join(targets)}: {faults}", len("On "))
    for need, faults in _group_faults(task["lacks"]).items():
        yield labelled("For", f"{faults} it lacks {need}.", len("For "))
    yield from _config_lines([ConfigChange(**fields) for fields in task["config_changes"]])
    for note in task["notes"]:
        yield printable(f"Note: {note}.")
    if task["undecided"]:
        yield check_line("insufficient", explain_undecided(task["undecided"]))


def _config_lines(changes: Sequence[ConfigChange]) -> Iterator[str]:
    """Yield how the configuration differs from the trained one, reason by reason."""
    if changes:
        yield "Configuration, trained → gated:"
    for why, rows in rows_by_reason(changes).items():
        yield f"  {why}:"
        for row in rows[:_MAX_ROWS_FOR_A_REASON]:
            yield labelled("", f"{row.paths}: {row.trained} → {row.gated}", len("  "))
        hidden = sum(len(row.names) for row in rows[_MAX_ROWS_FOR_A_REASON:])
        if hidden:
            yield f"    and {hidden:,} more, which --json lists"


def _observation_row(observation: dict[str, Any]) -> tuple[str, ...]:
    return observation["name"], " × ".join(map(str, observation["shape"])), observation["unit"] or ""


def _parameter_row(parameter: dict[str, Any]) -> tuple[str, ...]:
    limits = f"{parameter['low']:g} to {parameter['high']:g}"
    return parameter["name"], f"{parameter['default']:g}", limits, parameter["unit"]


def _metric_row(metric: dict[str, Any]) -> tuple[str, ...]:
    low, high = metric["range"]
    return metric["name"], metric["better"], f"{low:g} to {high:g}", metric["unit"]


def _describe_action(action: dict[str, Any]) -> str:
    mode = "discrete" if action["discrete"] else action["mode"] or "of no stated mode"
    low = _format_values(action["low"])
    high = _format_values(action["high"])
    scale = _format_values(action["scale"])
    return f"Action: {action['size']}, {mode}. Low: {low}. High: {high}. Scale: {scale}."


def _format_values(values: Sequence[float | None] | None) -> str:
    """List the values, or give just one if they are all the same."""
    if not values:
        return "none"
    texts = ["none" if value is None else f"{value:g}" for value in values]
    return texts[0] if len(set(texts)) == 1 else ", ".join(texts)


def _group_faults(values_by_fault: dict[str, Any]) -> dict[Any, str]:
    """Return each distinct value, with the names of the faults that have it, joined by commas."""
    groups: dict[Any, list[str]] = {}
    for fault, value in values_by_fault.items():
        groups.setdefault(value, []).append(fault)
    return {value: ", ".join(faults) for value, faults in groups.items()}
