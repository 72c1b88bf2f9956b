"""Find the classes that are registered as faults, metrics, policy kinds, log readers, detectors and checks.

A decorator only marks a class, and nothing is remembered here, so each workspace has its own plug-ins. Files are
searched for a decorator's name before they are imported. A worker thus never imports a log reader, and simgate's own
interpreter never imports a fault.
"""

import ast
import difflib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar, get_args

from simgate.errors import InputError, describe_error, exits_as_errors
from simgate.system.hashing import files_in, hash_code, hash_file, hash_value

GROUP = "simgate.plugins"
Kind = Literal["fault", "metric", "policy_kind", "log_reader", "detector", "check"]
_KIND_ATTRIBUTE = "_simgate_kind"
_Class = TypeVar("_Class", bound=type)


def _decorator(kind: Kind) -> Callable[[_Class], _Class]:
    def register(registered: _Class) -> _Class:
        setattr(registered, _KIND_ATTRIBUTE, kind)
        return registered

    register.__name__ = register.__qualname__ = f"register_{kind}"
    register.__doc__ = f"Register a class as a {kind.replace('_', ' ')}, under its attribute `name`."
    return register


register_fault = _decorator("fault")
register_metric = _decorator("metric")
register_policy_kind = _decorator("policy_kind")
register_log_reader = _decorator("log_reader")
register_detector = _decorator("detector")
register_check = _decorator("check")


def registered_in(modules: Iterable[ModuleType], kind: Kind) -> list[Any]:
    """Return the classes of one kind that the modules define, in the order in which they are written."""
    classes = []
    for module in modules:
        for value in vars(module).values():
            is_registered = isinstance(value, type) and vars(value).get(_KIND_ATTRIBUTE) == kind
            if is_registered and value.__module__ == module.__name__:
                classes.append(value)
    return classes


@dataclass(frozen=True)
class Plugin:
    """A class that a team has registered, and where its code is."""

    kind: Kind
    name: str
    registered: Any
    """The class."""
    origin: str
    """Its file in the workspace, or its module."""
    files: dict[str, Path]
    """All the files that its code is taken to rest on, by names that are the same on any machine."""

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def sha256(self) -> str:
        """The hash of its code, without comments and layout."""
        return hash_value({name: hash_code(path) for name, path in self.files.items()})


def find_plugins(folder: str | Path, kind: Kind, taken: Iterable[str] = ()) -> dict[str, Plugin]:
    """Import the plug-ins of one kind, from a workspace's `plugins/` and from installed packages.

    `folder` may be empty, for no workspace. `taken` are the built-in names, which no plug-in may replace.
    """
    owners = dict.fromkeys(taken, "simgate itself")
    plugins = {}
    for package in _plugin_packages(folder):
        for path in package.files_that_register(kind):
            origin = package.origin(path)
            for registered in registered_in([package.load(path)], kind):
                name = _name_of(registered, origin)
                if name in owners:
                    noun = kind.replace("_", " ")
                    raise InputError(f"{origin}: {owners[name]} has a {noun} '{name}' already. Rename this one.")
                _refuse_misspellings(registered, origin)
                owners[name] = origin
                plugins[name] = Plugin(kind, name, registered, origin, package.files_needed_by(path))
    return dict(sorted(plugins.items()))


def has_plugins(folder: str | Path, kinds: Iterable[Kind]) -> bool:
    """Say whether any file may register one of these kinds, without running it."""
    return any(any(package.files_that_register(kind)) for package in _plugin_packages(folder) for kind in kinds)


def _name_of(registered: type, origin: str) -> str:
    name = vars(registered).get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InputError(f"{origin}: give {registered.__name__} a `name` in small letters, digits and '_'.")
    return name


def _refuse_misspellings(registered: type, origin: str) -> None:
    """Refuse a method or a setting whose name is nearly right. It would never be used, and nothing would say so."""
    bases = [base for base in registered.__mro__[1:] if base.__module__.startswith("simgate.")]
    expected = {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    unused = [name for name in expected - vars(registered).keys() if not name.startswith("_")]
    for name in vars(registered).keys() - expected:
        if name.startswith("_"):
            continue
        near = difflib.get_close_matches(name, unused, n=1, cutoff=0.85)
        if near:
            raise InputError(f"{origin}: {registered.__name__} has `{name}`, and simgate uses only `{near[0]}`.")


class _PluginPackage:
    """A package whose files may register plug-ins: a workspace's `plugins/`, or an installed one.

    `files` are all that its code may rest on, and `searched` are those that may register something.
    """

    def __init__(self, package: str, folder: Path, files: list[Path], searched: list[Path], is_installed: bool) -> None:
        self._package = package
        self._folder = folder
        self._files = [path for path in files if not _is_litter(path)]
        self._searched = [path for path in searched if path.suffix == ".py" and not _is_litter(path)]
        self._is_installed = is_installed
        self._names = {path: self._names_in(path) for path in self._searched}

    def origin(self, path: Path) -> str:
        if self._is_installed:
            return self._module(path)
        return f"plugins/{path.relative_to(self._folder).as_posix()}"

    def files_that_register(self, kind: Kind) -> Iterator[Path]:
        return (path for path, words in self._names.items() if f"register_{kind}" in words)

    def files_needed_by(self, path: Path) -> dict[str, Path]:
        """Return all the files, less those of the other plug-ins that it does not import."""
        others = {other for kind in get_args(Kind) for other in self.files_that_register(kind)} - {path}
        words = {word for file in self._searched if file not in others for word in self._names[file]}
        while True:
            imported = {other for other in others if other.stem in words or other.stem == "__init__"}
            if not imported:
                break
            others -= imported
            words.update(*(self._names[other] for other in imported))
        return {file.relative_to(self._folder).as_posix(): file for file in self._files if file not in others}

    def load(self, path: Path) -> ModuleType:
        if not self._is_installed and self._package not in sys.modules:
            package = ModuleType(self._package)
            package.__path__ = [str(self._folder)]
            sys.modules[self._package] = package
        wrote_bytecode = sys.dont_write_bytecode
        sys.dont_write_bytecode = True  # Cached bytecode is not hashed, and can outlive an edit made within a second.
        try:
            with exits_as_errors():
                return importlib.import_module(self._module(path))
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            line = f":{frames[-1].lineno}" if frames else ""
            missing = getattr(error, "name", None)
            is_beside = isinstance(error, ModuleNotFoundError) and path.with_name(f"{missing}.py").is_file()
            hint = f" Write `from . import {missing}`." if is_beside else ""
            raise InputError(f"{self.origin(path)}{line} does not import: {describe_error(error)}.{hint}") from error
        finally:
            sys.dont_write_bytecode = wrote_bytecode

    def _module(self, path: Path) -> str:
        parts = [self._package, *path.relative_to(self._folder).with_suffix("").parts]
        return ".".join(filter(None, parts)).removesuffix(".__init__")

    def _names_in(self, path: Path) -> set[str]:
        """Return each name that the file's code uses or imports."""
        try:
            nodes = ast.walk(ast.parse(path.read_bytes()))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{self.origin(path)} is no valid Python: {describe_error(error)}") from error
        names = (getattr(node, key, None) for node in nodes for key in ("id", "attr", "name", "module"))
        return {word for name in names if isinstance(name, str) for word in name.split(".")}


def _is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.endswith(("~", ".md"))


def _plugin_packages(folder: str | Path) -> Iterator[_PluginPackage]:
    import importlib.metadata

    if folder and Path(folder).is_dir():
        files = files_in(Path(folder))
        # Edited code gets another name, so that a process which stays up never runs an old version of it.
        package = f"simgate_plugins_{hash_value([str(folder), *map(hash_file, files)])[:12]}"
        yield _PluginPackage(package, Path(folder), files, files, is_installed=False)
    for module in sorted({entry.module for entry in importlib.metadata.entry_points(group=GROUP)}):
        yield _installed_package(module)


def _installed_package(module: str) -> _PluginPackage:
    """Locate an entry point without importing it. It names a module, or a package whose modules are all searched."""
    top, *below = module.split(".")
    spec = importlib.util.find_spec(top)
    package_folders = (spec and spec.submodule_search_locations) or ()
    if spec and spec.origin and not package_folders:
        file = Path(spec.origin)
        return _PluginPackage("", file.parent, [file], [file], is_installed=True)
    for folder in map(Path, package_folders):
        named = folder.joinpath(*below)
        if named.is_dir() or named.with_suffix(".py").is_file():
            searched = files_in(named) if named.is_dir() else [named.with_suffix(".py")]
            return _PluginPackage(top, folder, files_in(folder), searched, is_installed=True)
    raise InputError(f"An entry point of the group {GROUP} names the module {module}, which {sys.executable} lacks.")
