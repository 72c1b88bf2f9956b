"""The reference of the Python API, from the names that the public modules export."""

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from markup import assignment_docs, attribute_docs, docstring, table

PUBLIC_MODULES = {
    "simgate": "Workspaces, and rollouts without one. [From Python](python.md) has examples.",
    "simgate.plugins": "What a [plug-in](plugins.md) is written with.",
    "simgate.batched": "What a [batched task](own-batched.md) is written with.",
    "simgate.training": "Scenarios as a [training environment](training.md#reinforcement-learning).",
}
INTRODUCTION = """\
The names on this page are public, and keep working in later releases. So do the `simgate` command, the file formats in
this manual and the Isaac Lab tasks that simgate registers. All other Python names are internal."""


def api_page() -> list[str]:
    """Return the page's blocks of Markdown."""
    blocks = ["# Python API", INTRODUCTION]
    for module_name, summary in PUBLIC_MODULES.items():
        module = importlib.import_module(module_name)
        blocks += [f"## `{module_name}`", summary]
        constants = []
        for name in sorted(set(module.__all__) - {"__version__"}):
            value = getattr(module, name)
            if inspect.isfunction(value):
                blocks += [f"### `{name}`", _signature(name, value), docstring(value)]
            elif inspect.isclass(value) and value.__module__.startswith("simgate"):
                blocks += _class_section(name, value)
            else:
                constants.append((f"`{name}`", _constant_doc(module, name)))
        if constants:
            blocks += ["### Constants and types", table(("Name", "Meaning"), constants)]
    return blocks


def _class_section(name: str, documented: type) -> Iterator[str]:
    """Describe a class, with each attribute and method that has a docstring."""
    yield f"### `{name}`"
    yield docstring(documented)
    attributes = attribute_docs(documented)
    methods = {}
    for base in reversed(documented.__mro__):
        if not base.__module__.startswith("simgate"):
            continue
        for member_name in vars(base):
            member = getattr(documented, member_name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                methods[member_name] = member
            elif isinstance(member, property):
                attributes[member_name] = docstring(member)
    rows = [(f"`{attribute}`", text) for attribute, text in attributes.items() if text and _is_public(attribute)]
    yield table(("Attribute", "Meaning"), rows)
    for method_name, method in methods.items():
        if _is_public(method_name) and method.__doc__:
            yield _signature(f"{name}.{method_name}", method)
            yield docstring(method)


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name == "__call__"


def _signature(name: str, function: Callable[..., Any]) -> str:
    """Return a call's arguments and defaults as a block of code. The docstrings give the types in words."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self" and not (name.startswith("Workspace.") and parameter.name == "workspace"):
            parameters.append(parameter.replace(annotation=inspect.Parameter.empty))
    arguments = re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(parameters)))
    return f"```python\n{name}{arguments}\n```"


def _constant_doc(module: ModuleType, name: str) -> str:
    """Return the docstring of a constant, from the module that the public one imports it from."""
    for statement in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(statement, ast.ImportFrom) and name in (alias.name for alias in statement.names):
            source = inspect.getsource(sys.modules[str(statement.module)])
            return assignment_docs(ast.parse(source).body)[name]
    raise LookupError(f"{module.__name__} does not import {name}.")
