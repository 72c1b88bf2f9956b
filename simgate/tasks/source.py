"""A team's task on its way to a worker, and what the worker finds out about it."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simgate.faults.parameters import Parameter
from simgate.hashing import hash_file, hash_value
from simgate.metrics.declared import Metric
from simgate.tasks.spec import Actions, TaskSpec


@dataclass(frozen=True)
class Source:
    name: str
    kind: str = "builtin"
    folder: str = ""
    root: str = ""
    """The workspace's. Modules are looked for in both."""
    binding: Mapping[str, Any] = field(default_factory=dict)
    """Its checked file, with every default."""


@dataclass(frozen=True)
class Description:
    spec: TaskSpec
    exact: bool
    """Whether the same seed gave the same episode, bit for bit."""
    notes: list[str]
    """What simgate switched off, or found amiss."""
    stamps: dict[str, str]
    """By path: the hash of each file that it was found to depend on."""
    rules: dict[str, str]
    """By a name that holds on any machine: the outline of each of those that the team wrote."""

    def encode(self) -> dict[str, Any]:
        spec = vars(self.spec) | {
            "actions": vars(self.spec.actions),
            "nominal": list(self.spec.nominal.items()),
            "parameters": {name: vars(parameter) for name, parameter in self.spec.parameters.items()},
            "metrics": {name: vars(metric) for name, metric in self.spec.metrics.items()},
        }
        return vars(self) | {"spec": spec}

    @classmethod
    def decode(cls, found: dict[str, Any]) -> "Description":
        spec = found["spec"] | {"actions": Actions(**found["spec"]["actions"]), "structure": ()}
        spec["nominal"] = {tuple(key): tuple(ends) for key, ends in spec["nominal"]}
        spec["parameters"] = {name: Parameter(**keys) for name, keys in spec["parameters"].items()}
        spec["metrics"] = {name: Metric(**keys) for name, keys in spec["metrics"].items()}
        return cls(TaskSpec(**spec), found["exact"], found["notes"], found["stamps"], found["rules"])


def outline_of(path: Path) -> str:
    """A hash of a file. Of Python, it leaves out comments, docstrings and layout."""
    try:
        return hash_value(_outline(ast.parse(path.read_bytes()))) if path.suffix == ".py" else hash_file(path)
    except (SyntaxError, ValueError):
        return hash_file(path)


def _outline(node: object) -> object:
    """A syntax tree as lists. Unlike `ast.dump`, it leaves out the empty fields that each Python adds."""
    if isinstance(node, list):
        return [
            _outline(part) for part in node if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
        ]
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, *fields]
    return repr(node)
