"""All of a workspace's plug-ins that a decision can rest on, with the hashes of their code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from simgate.fleet.plugins import FleetPlugins
from simgate.gate.checks.plugins import find_check_plugins
from simgate.scenarios.changes.difference import Difference
from simgate.tasks.plugins import DescribedPlugin
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.registration import Plugin

_FIND_BAD_NEWS = ("check", "detector", "log_reader")
"""To remove one of these asks less. A fault or a policy kind cannot go while anything uses it."""


@dataclass(frozen=True)
class PluginCode:
    label: str
    """KIND/NAME."""
    origin: str
    sha256: str


def plugin_code(workspace: WorkspaceFolder) -> list[PluginCode]:
    """A metric's code is left out, since it counts among the files of each task that uses it."""
    plugins: list[Plugin | DescribedPlugin] = [
        *tasks_of(workspace).plugins.described,
        *workspace.remembered(FleetPlugins).all,
        *find_check_plugins(workspace.plugins).values(),
    ]
    return [PluginCode(f"{plugin.kind}/{plugin.name}", plugin.origin, plugin.sha256[:16]) for plugin in plugins]


def plugin_hashes(workspace: WorkspaceFolder) -> dict[str, str]:
    return dict(sorted((code.label, code.sha256) for code in plugin_code(workspace)))


def plugin_differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    """Nothing can tell whether new code asks more or less, so every change counts as a weakening."""
    for label, before in old.items():
        if label in new and new[label] != before:
            yield Difference("plugin", "plugin_changed", label, {"before": before, "after": new[label]})
        elif label not in new and label.partition("/")[0] in _FIND_BAD_NEWS:
            yield Difference("plugin", "plugin_removed", label, {"before": before})
