"""Load the log readers and detectors that a workspace's plug-ins add. They run in simgate's own interpreter."""

from simgate.errors import InputError, exits_as_errors
from simgate.fleet.detectors.base import Detector
from simgate.fleet.detectors.catalogue import BUILT_IN_DETECTORS
from simgate.fleet.logs.readers import BAG_READERS, BUILT_IN_READERS, LogReader
from simgate.fleet.sources.files import READ_SUFFIXES
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.registration import Plugin, find_plugins


class FleetPlugins:
    """The custom log readers and detectors of a workspace. Without a workspace, only installed plug-ins count."""

    def __init__(self, workspace: WorkspaceFolder | None = None) -> None:
        folder = workspace.plugins if workspace else ""
        readers = find_plugins(folder, "log_reader", [reader.name for reader in BUILT_IN_READERS])
        detectors = find_plugins(folder, "detector", BUILT_IN_DETECTORS)
        self.all_plugins = [*readers.values(), *detectors.values()]
        self.readers: dict[str, LogReader] = {}
        """The readers that yield rows, built-in ones too, by the suffix of the files that they read."""
        for reader in BUILT_IN_READERS:
            if reader not in BAG_READERS:
                self.readers |= dict.fromkeys(reader.suffixes, reader())
        for plugin in readers.values():
            self._add_reader(plugin)
        for plugin in detectors.values():
            if not issubclass(plugin.registered, Detector) or plugin.registered.__abstractmethods__:
                raise InputError(f"{plugin.origin}: {plugin.name} must derive from Detector, and have a method `scan`.")
        self.detectors: dict[str, type[Detector]] = {name: plugin.registered for name, plugin in detectors.items()}

    def _add_reader(self, plugin: Plugin) -> None:
        reader = plugin.registered
        suffixes = getattr(reader, "suffixes", None)
        if not issubclass(reader, LogReader) or not suffixes or not isinstance(suffixes, tuple | list):
            raise InputError(f"{plugin.origin}: {plugin.name} must derive from LogReader, and list its `suffixes`.")
        for suffix in suffixes:
            if suffix in (*READ_SUFFIXES, *self.readers):
                raise InputError(f"{plugin.origin}: another reader has the suffix {suffix} already.")
            if not (suffix.startswith(".") and suffix[1:].isalnum() and suffix == suffix.lower()):
                raise InputError(f"{plugin.origin}: write the suffix '{suffix}' in small letters, as in .ulg.")
            with exits_as_errors():
                self.readers[suffix] = reader()
