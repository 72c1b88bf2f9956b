"""Hash the code of the workspace's plug-ins that a decision can rest on, and find where it has changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from simgate.fleet.plugins import FleetPlugins
from simgate.gate.checks.plugins import find_check_plugins
from simgate.scenarios.changes.difference import Difference
from simgate.tasks.plugins import DescribedPlugin
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.registration import Plugin

_KINDS_THAT_FIND_PROBLEMS = ("check", "detector", "log_reader")
"""To remove a plug-in of these kinds asks less. A fault or a policy kind cannot be removed while anything uses it."""


@dataclass(frozen=True)
class PluginCode:
    """A plug-in, where it comes from, and the hash of its code."""

    label: str
    """The plug-in's KIND/NAME."""
    origin: str
    sha256: str


def plugin_code(workspace: WorkspaceFolder) -> list[PluginCode]:
    """List the workspace's plug-ins. Metrics are left out, since their code counts among the files of their tasks."""
    plugins: list[Plugin | DescribedPlugin] = [
        *tasks_of(workspace).plugins.described,
        *workspace.remembered(FleetPlugins).all_plugins,
        *find_check_plugins(workspace.plugins).values(),
    ]
    return [PluginCode(f"{plugin.kind}/{plugin.name}", plugin.origin, plugin.sha256[:16]) for plugin in plugins]


def plugin_hashes(workspace: WorkspaceFolder) -> dict[str, str]:
    """Return the hash of each plug-in's code by KIND/NAME, in the order of those labels."""
    return dict(sorted((code.label, code.sha256) for code in plugin_code(workspace)))


def plugin_differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    """Yield the weakenings between two results of `plugin_hashes`.

    Nothing can tell whether new code asks more or less, so every change counts as a weakening.
    """
    for label, old_hash in old.items():
        kind, _, _ = label.partition("/")
        if label in new and new[label] != old_hash:
            yield Difference("plugin", "plugin_changed", label, {"before": old_hash, "after": new[label]})
        elif label not in new and kind in _KINDS_THAT_FIND_PROBLEMS:
            yield Difference("plugin", "plugin_removed", label, {"before": old_hash})
