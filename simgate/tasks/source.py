"""What a worker is told of a task so that it can open it, and what it reports back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simgate.faults.parameters import Parameter
from simgate.metrics.declared import Metric
from simgate.tasks.causes import Causes
from simgate.tasks.config_changes import ConfigChange
from simgate.tasks.spec import Actions, FailureMode, TaskSpec

BUILTIN_KIND = "builtin"
"""The `kind` of a built-in task."""

_KEYED_BY_TUPLES = ("nominal", "ranges")
"""The fields of a spec whose keys are tuples. JSON stores each as a list of pairs."""
_DATACLASS_VALUES: dict[str, Any] = {"parameters": Parameter, "metrics": Metric, "failure_modes": FailureMode}
"""The fields of a spec that map names to dataclasses, with those classes."""


@dataclass(frozen=True)
class TaskSource:
    """All that a worker needs to open a task."""

    name: str
    kind: str = BUILTIN_KIND
    folder: str = ""
    """The folder of the task's file."""
    root: str = ""
    """The workspace's root. The task's modules are looked for here and in `folder`."""
    binding: Mapping[str, Any] = field(default_factory=dict)
    """The task's validated file, with every default. One that an earlier release stored lacks the later keys."""
    plugins: str = ""
    """The workspace's folder of plug-ins, if it has one."""
    code: Any = None
    """The task's class, if that is already in this process and is not loaded from a file."""

    @property
    def is_batched(self) -> bool:
        """Whether simgate builds its scene, and so can run it on either MuJoCo or Isaac Lab."""
        return self.kind in (BUILTIN_KIND, "batched")

    @property
    def loaded_code(self) -> tuple[str, ...]:
        """Name the user's code that opening it runs. Only tasks for which this is the same may share a process."""
        entry_file = self.binding.get("entry", "").rpartition(":")[0]
        return (self.folder, entry_file, *self.binding.get("modules", ()))


@dataclass(frozen=True)
class SceneContents:
    """What a dataset can record of a scene. The fields mean what they do in `TaskSpec`."""

    bodies: Sequence[str]
    contacts: Sequence[str]
    things: Sequence[str]


@dataclass(frozen=True)
class TaskDescription:
    """What a worker finds out about a task by opening it."""

    spec: TaskSpec
    exact: bool
    """Whether the same seed gave the same episode, bit for bit."""
    notes: list[str]
    """What simgate switched off in the task, or found wrong with it."""
    stamps: dict[str, str]
    """By path: the hash of each file that the task was found to depend on."""
    rules: dict[str, str]
    """The outline of each of those files that the user wrote, by a name that is the same on any machine."""
    causes: Causes | None = None
    contents: Mapping[str, SceneContents] = field(default_factory=dict)
    """The scene's contents under the faults that add props, by those faults' sorted names, joined by spaces."""
    config_changes: Sequence[ConfigChange] = ()
    """How the configuration that simgate runs differs from the one that the task trains with."""
    undecided: Sequence[str] = ()
    """The parts of its curriculum whose final difficulty is unknown, and which its binding neither keeps nor drops."""

    def encode(self) -> dict[str, Any]:
        """Return it in a form that JSON can store. The spec's catalogue of faults and `Causes.pairs` are left out."""
        encoded = dict(vars(self))
        encoded["spec"] = _encode_spec(self.spec)
        encoded["causes"] = _encode_causes(self.causes) if self.causes else None
        encoded["contents"] = _each_as_dict(self.contents)
        encoded["config_changes"] = [vars(change) for change in self.config_changes]
        return encoded

    @classmethod
    def decode(cls, encoded: dict[str, Any]) -> "TaskDescription":
        """Rebuild a description from what `encode` returned."""
        return cls(
            spec=_decode_spec(encoded["spec"]),
            exact=encoded["exact"],
            notes=encoded["notes"],
            stamps=encoded["stamps"],
            rules=encoded["rules"],
            causes=_decode_causes(encoded["causes"]) if encoded["causes"] else None,
            contents={faults: SceneContents(**fields) for faults, fields in encoded["contents"].items()},
            config_changes=[ConfigChange(**fields) for fields in encoded["config_changes"]],
            undecided=encoded["undecided"],
        )


def _encode_spec(spec: TaskSpec) -> dict[str, Any]:
    encoded = dict(vars(spec))
    del encoded["faults"]
    encoded["actions"] = vars(spec.actions)
    for key in _KEYED_BY_TUPLES:
        encoded[key] = list(encoded[key].items())
    for key in _DATACLASS_VALUES:
        encoded[key] = _each_as_dict(encoded[key])
    return encoded


def _decode_spec(encoded: dict[str, Any]) -> TaskSpec:
    decoded = dict(encoded)
    decoded["actions"] = Actions(**encoded["actions"])
    decoded["structure"] = ()
    for key in _KEYED_BY_TUPLES:
        decoded[key] = {tuple(names): tuple(ends) for names, ends in encoded[key]}
    for key, value_class in _DATACLASS_VALUES.items():
        decoded[key] = {name: value_class(**fields) for name, fields in encoded[key].items()}
    return TaskSpec(**decoded)


def _encode_causes(causes: Causes) -> list[Any]:
    return [causes.plausible, causes.everyday, list(causes.drives.items())]


def _decode_causes(encoded: list[Any]) -> Causes:
    plausible, everyday, drives = encoded
    return Causes(tuple(plausible), everyday, drives={index: tuple(moved) for index, moved in drives})


def _each_as_dict(values: Mapping[str, object]) -> dict[str, object]:
    return {name: vars(value) for name, value in values.items()}
