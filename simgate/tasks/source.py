"""A task on its way to a worker, and what the worker finds out about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simgate.faults.parameters import Parameter
from simgate.metrics.declared import Metric
from simgate.tasks.causes import Causes
from simgate.tasks.spec import Actions, FailureMode, TaskSpec

IN_ZOO = "builtin"
"""The kind of a batched task that comes with simgate."""


@dataclass(frozen=True)
class TaskSource:
    name: str
    kind: str = IN_ZOO
    folder: str = ""
    root: str = ""
    """The workspace's. Modules are looked for in both."""
    binding: Mapping[str, Any] = field(default_factory=dict)
    """Its checked file, with every default. One from an earlier release lacks the later keys."""
    plugins: str = ""
    """The workspace's folder of them, where it has one."""
    code: Any = None
    """Its class, where that is in this process already and in no file."""

    @property
    def is_batched(self) -> bool:
        """Say whether simgate builds its scene, and so can run it on either MuJoCo or Isaac Lab."""
        return self.kind in (IN_ZOO, "batched")


@dataclass(frozen=True)
class SceneContents:
    """What a dataset can record of a scene, as a spec has them."""

    bodies: Sequence[str]
    contacts: Sequence[str]
    things: Sequence[str]


@dataclass(frozen=True)
class TaskDescription:
    spec: TaskSpec
    exact: bool
    """Whether the same seed gave the same episode, bit for bit."""
    notes: list[str]
    """What simgate switched off, or found amiss."""
    stamps: dict[str, str]
    """By path: the hash of each file that it was found to depend on."""
    rules: dict[str, str]
    """By a name that holds on any machine: the outline of each of those that the team wrote."""
    causes: Causes | None = None
    contents: Mapping[str, SceneContents] = field(default_factory=dict)
    """Where faults add props: by their sorted names, joined by spaces."""

    def encode(self) -> dict[str, Any]:
        spec = vars(self.spec) | {
            "actions": vars(self.spec.actions),
            **{key: list(getattr(self.spec, key).items()) for key in _KEYED_BY_TUPLES},
            **{key: _each_as_dict(getattr(self.spec, key)) for key in _NESTED},
        }
        del spec["faults"]
        causes = self.causes and [self.causes.plausible, self.causes.everyday, list(self.causes.drives.items())]
        return vars(self) | {"spec": spec, "causes": causes, "contents": _each_as_dict(self.contents)}

    @classmethod
    def decode(cls, encoded: dict[str, Any]) -> "TaskDescription":
        spec = encoded["spec"] | {"actions": Actions(**encoded["spec"]["actions"]), "structure": ()}
        spec |= {key: {tuple(name): tuple(ends) for name, ends in spec[key]} for key in _KEYED_BY_TUPLES}
        spec |= {key: {name: kind(**keys) for name, keys in spec[key].items()} for key, kind in _NESTED.items()}
        causes = None
        if encoded["causes"]:
            plausible, everyday, drives = encoded["causes"]
            causes = Causes(tuple(plausible), everyday, {place: tuple(moved) for place, moved in drives})
        contents = {faults: SceneContents(**keys) for faults, keys in encoded["contents"].items()}
        files = encoded["stamps"], encoded["rules"]
        return cls(TaskSpec(**spec), encoded["exact"], encoded["notes"], *files, causes, contents)


_KEYED_BY_TUPLES = ("nominal", "ranges")
_NESTED: dict[str, Any] = {"parameters": Parameter, "metrics": Metric, "failure_modes": FailureMode}


def _each_as_dict(values: Mapping[str, object]) -> dict[str, object]:
    return {name: vars(value) for name, value in values.items()}
