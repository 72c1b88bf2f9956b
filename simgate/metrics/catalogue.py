"""Resolve the `metrics` of a task's file against the ready-made metrics and the plug-ins."""

from collections.abc import Collection, Mapping
from typing import Any, get_args

from simgate.errors import InputError, suggest
from simgate.metrics import from_mujoco
from simgate.metrics.declared import TRACKING_ERROR, Better, Metric, Reduction
from simgate.metrics.from_mujoco import Instrument
from simgate.workspace.registration import Plugin, find_plugins, registered_in

Instruments = Mapping[str, type[Instrument]]
INSTRUMENTS: Instruments = {instrument.name: instrument for instrument in registered_in([from_mujoco], "metric")}
"""The built-in instruments, by name."""

_BUILT_IN_NAMES = (*INSTRUMENTS, TRACKING_ERROR)
"""The tracking error compares two observations, so it needs no model and has no instrument."""
_SAY_BETTER = "say which is better, with `better: lower` or `better: higher`."

_Keys = Mapping[str, Any]
"""What a task's file says of one metric, with every default: a dumped `MetricKeys`."""


def instruments_for(binding: Mapping[str, Any], folder: str) -> tuple[Instruments, list[str]]:
    """Return the built-in instruments and the plug-ins that a task's file names, and the paths of those plug-ins.

    `folder` is the workspace's folder of plug-ins, which is searched only if the file names one.
    """
    metrics = binding.get("metrics", {})
    plugin_names = {}
    for name, keys in metrics.items():
        instrument_name = _instrument_name(name, keys)
        if instrument_name and instrument_name not in _BUILT_IN_NAMES:
            plugin_names[name] = instrument_name
    plugins = find_plugins(folder, "metric", _BUILT_IN_NAMES) if plugin_names else {}

    instruments = dict(INSTRUMENTS)
    files: list[str] = []
    for name, plugin_name in plugin_names.items():
        if plugin_name not in plugins:
            hint = suggest(plugin_name, [*_BUILT_IN_NAMES, *plugins])
            if metrics[name]["use"]:
                raise InputError(f"metrics.{name}.use: there is no metric '{plugin_name}'. {hint}")
            raise InputError(f"metrics.{name}: {_SAY_BETTER} Only a ready-made metric or a plug-in needs none. {hint}")
        plugin = plugins[plugin_name]
        _check_plugin(plugin)
        instruments[plugin_name] = plugin.registered
        files.extend(str(path) for path in plugin.files.values())
    return instruments, files


def _instrument_name(name: str, keys: _Keys) -> str:
    """Return the instrument that a metric asks for, under `use` or by its own name.

    Without `use`, a metric that gives `better` or `signal` asks for none: the task may measure it itself.
    """
    if keys["use"]:
        return str(keys["use"])
    if keys["better"] or keys["signal"]:
        return ""
    return name


def _check_plugin(plugin: Plugin) -> None:
    instrument = plugin.registered
    if not issubclass(instrument, Instrument) or instrument.at_tick is Instrument.at_tick:
        raise InputError(f"{plugin.origin}: {plugin.name} must derive from Instrument, and have a method `at_tick`.")
    for key, choices in (("better", get_args(Better)), ("reduce", get_args(Reduction))):
        stated = getattr(instrument, key, "")
        if stated not in choices:
            hint = suggest(str(stated), choices)
            raise InputError(f"{plugin.origin}: {plugin.name} needs a valid `{key}`. {hint}")


def declared_metrics(
    binding: Mapping[str, Any], instruments: Instruments, provided: Collection[str] = ()
) -> dict[str, Metric]:
    """Return the metrics that a task's file declares, by name.

    `provided` names the metrics that the task's code returns. Those take precedence over ready-made ones.
    """
    return {name: _metric(name, keys, instruments, provided) for name, keys in binding.get("metrics", {}).items()}


def _metric(name: str, keys: _Keys, instruments: Instruments, provided: Collection[str]) -> Metric:
    """Build one metric. What its keys leave out comes from the ready-made metric that measures it."""
    ready_made = _ready_made_name(name, keys, instruments, provided)
    # A metric that the task measures itself takes only `better` from a ready-made one of the same name.
    defaults = _defaults_of(ready_made or name, instruments)
    better = keys["better"] or (defaults and defaults.better)
    if not better:
        raise InputError(f"metrics.{name}: {_SAY_BETTER}")
    _check_options(name, keys, ready_made, instruments)

    unit = keys["unit"]
    reduce = keys["reduce"]
    if ready_made and defaults:
        reduce = reduce or defaults.reduce
        if reduce == defaults.reduce:  # Under another reduction, the default unit may be wrong.
            unit = unit or defaults.unit
    low, high = keys["range"]
    return Metric(
        unit=unit,
        better=better,
        reduce=reduce or "mean",
        low=low,
        high=high,
        ready_made=ready_made,
        actual=keys["actual"],
        target=keys["target"],
    )


def _ready_made_name(name: str, keys: _Keys, instruments: Instruments, provided: Collection[str]) -> str:
    """Return the ready-made metric or the plug-in that measures a metric, or "" if the task does."""
    if keys["use"]:
        return str(keys["use"])
    if name in provided or keys["signal"]:
        return ""
    if name == TRACKING_ERROR:
        return name if keys["actual"] else ""
    return name if name in instruments else ""


def _defaults_of(ready_made: str, instruments: Instruments) -> Metric | None:
    if ready_made == TRACKING_ERROR:
        return Metric(unit="", better="lower", reduce="mean")
    if ready_made not in instruments:
        return None
    instrument = instruments[ready_made]
    return Metric(instrument.unit, instrument.better, instrument.reduce)


def _check_options(name: str, keys: _Keys, ready_made: str, instruments: Instruments) -> None:
    """Check that a metric has the keys that its way of measuring needs, and no others."""
    needed: Collection[str] = ()
    if ready_made in instruments:
        needed = instruments[ready_made].needs
    elif ready_made:  # The tracking error.
        needed = ("actual", "target")

    for key in ("actual", "target", "feet"):
        if key in needed and not keys[key]:
            raise InputError(f"metrics.{name}: {ready_made} needs `{key}`.")
        if key not in needed and keys[key]:
            measured_by = ready_made or "a metric of your own"
            raise InputError(f"metrics.{name}.{key}: {measured_by} does not take this key.")
    if ready_made and keys["signal"]:
        raise InputError(f"metrics.{name}: give it `use` or `signal`, and not both.")
