"""A workspace's fault and policy plug-ins, as a worker describes them. Their code never runs in this process."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simgate.faults.base import Fault
from simgate.faults.catalogue import Catalogue
from simgate.faults.plugins import stand_in_fault
from simgate.system import interpreter
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.registration import has_plugins


@dataclass(frozen=True)
class DescribedPlugin:
    """What a worker reports of one plug-in."""

    kind: str
    name: str
    origin: str
    sha256: str
    stamps: dict[str, str]
    """By path: the hash of each file that it depends on."""
    fault: dict[str, Any] | None
    """For a fault: the result of `describe_fault`."""


class WorkerPlugins:
    """The plug-ins that run in the rollout workers. A worker is asked about them when they are first needed."""

    def __init__(self, workspace: WorkspaceFolder, folder: Path) -> None:
        self._workspace = workspace
        self.folder = str(folder) if folder.is_dir() else ""
        self.faults = Catalogue(self._fault_stand_ins)

    def _fault_stand_ins(self) -> dict[str, type[Fault]]:
        return {plugin.name: stand_in_fault(plugin.fault) for plugin in self.described if plugin.fault}

    @cached_property
    def described(self) -> list[DescribedPlugin]:
        """The plug-ins in the workspace's folder, and those that are installed in the workers' interpreter."""
        python = self._workspace.python
        # If the workers use another interpreter, it must always be asked: only it can say what is installed in it.
        if not python and not has_plugins(self.folder, ("fault", "policy_kind")):
            return []
        answer = interpreter.ask(python, "simgate.workers.describe_plugins", self.folder, self._workspace.log("tasks"))
        return [DescribedPlugin(**fields) for fields in answer["plugins"]]

    @property
    def policy_kinds(self) -> list[str]:
        """The names of the kinds of policy that plug-ins add."""
        return [plugin.name for plugin in self.described if plugin.kind == "policy_kind"]
