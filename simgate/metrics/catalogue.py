"""The metrics that simgate has ready and those from plug-ins, and how a task's file declares them."""

from collections.abc import Collection, Mapping
from typing import Any, get_args

from simgate.errors import InputError, suggest
from simgate.metrics import from_mujoco
from simgate.metrics.declared import TRACKING_ERROR, Better, Metric, Reduction
from simgate.metrics.from_mujoco import Instrument
from simgate.workspace.registration import Plugin, find_plugins, registered_in

Instruments = Mapping[str, type[Instrument]]
INSTRUMENTS: Instruments = {kind.name: kind for kind in registered_in([from_mujoco], "metric")}
"""simgate's own."""
_TRACKING = Metric("", "lower", "mean")
"""It compares two observations, and so needs no model."""
_SAY_BETTER = "say which is better, with `better: lower` or `better: higher`."


def instruments_for(binding: Mapping[str, Any], folder: str) -> tuple[Instruments, list[str]]:
    """Return simgate's own instruments and the plug-ins that a task's file names, with their files.

    It names one under `use`, or by a metric's own name. A metric that says which is `better` is the task's own.
    """
    ours = [*INSTRUMENTS, TRACKING_ERROR]
    metrics = binding.get("metrics", {})
    named = {name: keys["use"] or ("" if keys["better"] or keys["signal"] else name) for name, keys in metrics.items()}
    named = {name: used for name, used in named.items() if used not in ("", *ours)}
    plugins = find_plugins(folder, "metric", ours) if named else {}
    for name, used in named.items():
        if used in plugins:
            _check_plugin(plugins[used])
            continue
        hint = suggest(used, [*ours, *plugins])
        if metrics[name]["use"]:
            raise InputError(f"metrics.{name}.use: there is no metric '{used}'. {hint}")
        raise InputError(f"metrics.{name}: {_SAY_BETTER} Only a ready-made metric or a plug-in needs none. {hint}")
    files = [str(path) for used in named.values() for path in plugins[used].files.values()]
    return {**INSTRUMENTS, **{used: plugins[used].registered for used in named.values()}}, files


def _check_plugin(plugin: Plugin) -> None:
    kind = plugin.registered
    if not issubclass(kind, Instrument) or kind.at_tick is Instrument.at_tick:
        raise InputError(f"{plugin.origin}: {plugin.name} must derive from Instrument, and have a method `at_tick`.")
    for key, choices in (("better", get_args(Better)), ("reduce", get_args(Reduction))):
        stated = getattr(kind, key, "")
        if stated not in choices:
            raise InputError(f"{plugin.origin}: {plugin.name} needs a valid `{key}`. {suggest(str(stated), choices)}")


def declared_metrics(
    binding: Mapping[str, Any], instruments: Instruments, provided: Collection[str] = ()
) -> dict[str, Metric]:
    """Read a task's `metrics`. `provided` are those that its code returns, which go before a ready-made one."""
    return {name: _metric(name, keys, instruments, provided) for name, keys in binding.get("metrics", {}).items()}


def _metric(name: str, keys: Mapping[str, Any], instruments: Instruments, provided: Collection[str]) -> Metric:
    known = {other: Metric(kind.unit, kind.better, kind.reduce) for other, kind in instruments.items()}
    known[TRACKING_ERROR] = _TRACKING
    is_own = name in provided or keys["signal"] or (name == TRACKING_ERROR and not keys["actual"])
    ready_made = keys["use"] or (name if name in known and not is_own else "")
    usual = known.get(ready_made or name)
    better = keys["better"] or (usual and usual.better)
    if not better:
        raise InputError(f"metrics.{name}: {_SAY_BETTER}")
    if not ready_made:
        usual = None
    needs = instruments[ready_made].needs if ready_made in instruments else ("actual", "target") if ready_made else ()
    _check_options(name, ready_made, needs, keys)
    low, high = keys["range"]
    return Metric(
        unit=keys["unit"] or (usual.unit if usual and keys["reduce"] in (None, usual.reduce) else ""),
        better=better,
        reduce=keys["reduce"] or (usual.reduce if usual else "mean"),
        low=low,
        high=high,
        ready_made=ready_made,
        actual=keys["actual"],
        target=keys["target"],
    )


def _check_options(name: str, ready_made: str, needed: Collection[str], keys: Mapping[str, Any]) -> None:
    for key in ("actual", "target", "feet"):
        if key in needed and not keys[key]:
            raise InputError(f"metrics.{name}: {ready_made} needs `{key}`.")
        if key not in needed and keys[key]:
            raise InputError(f"metrics.{name}.{key}: {ready_made or 'a metric of your own'} does not take this key.")
    if ready_made and keys["signal"]:
        raise InputError(f"metrics.{name}: give it `use` or `signal`, and not both.")
