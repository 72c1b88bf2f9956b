"""A workspace's faults and policy kinds from plug-ins, as a worker describes them. Their code never runs here."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simgate.faults.catalogue import Catalogue
from simgate.faults.plugins import described_fault
from simgate.system import interpreter
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.registration import has_plugins


@dataclass(frozen=True)
class DescribedPlugin:
    kind: str
    name: str
    origin: str
    sha256: str
    stamps: dict[str, str]
    """By path: the hash of each file that it rests on."""
    fault: dict[str, Any] | None


class WorkerPlugins:
    def __init__(self, workspace: WorkspaceFolder, folder: Path) -> None:
        self._workspace = workspace
        self.folder = str(folder) if folder.is_dir() else ""
        self.faults = Catalogue(lambda: {it.name: described_fault(it.fault) for it in self.described if it.fault})

    @cached_property
    def described(self) -> list[DescribedPlugin]:
        python = self._workspace.python
        # Only another interpreter can say what is installed in it.
        if not python and not has_plugins(self.folder, ("fault", "policy_kind")):
            return []
        answer = interpreter.ask(python, "simgate.workers.describe_plugins", self.folder, self._workspace.log("tasks"))
        return [DescribedPlugin(**keys) for keys in answer["plugins"]]

    @property
    def policy_kinds(self) -> list[str]:
        return [plugin.name for plugin in self.described if plugin.kind == "policy_kind"]
