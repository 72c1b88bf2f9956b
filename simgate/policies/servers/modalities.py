"""Read a GR00T server's modality configuration, which says what its model takes and gives. Check a manifest by it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simgate.policies.base import PolicyError
from simgate.policies.servers.history import MAX_HISTORY_TICKS
from simgate.policies.servers.links import ServerSpec
from simgate.policies.servers.selections import parse_selection, selections_in

VIDEO = "video"
STATE = "state"
LANGUAGE = "language"
ACTION = "action"
_NPY_MARK = "__ModalityConfig_class__"
"""The releases that encode arrays as npy are those that mark a configuration in this way."""
_OLD_NAME_OF_TASK = "annotation.human.coarse_action"
"""GR00T's wrapper for simulators takes this flat key in place of the language key `task`."""


@dataclass(frozen=True)
class Modality:
    """One of video, state, language and action."""

    keys: tuple[str, ...] = ()
    """Its keys, without N1.5's prefix such as `video.`."""
    delta_indices: tuple[int, ...] = ()
    """Its time steps, in ticks from now. Those of an observation are 0 or negative."""


@dataclass(frozen=True)
class RequestEntry:
    """One value of a manifest's `request`, which may be nested as `video: {front: ...}` or flat as `video.front`."""

    modality: str
    """It is empty for a flat key with no prefix, which is how a text is sent."""
    key: str
    source: Any

    @property
    def flat_key(self) -> str:
        """The key under which N1.5 takes the value."""
        return self.key if self.modality in ("", LANGUAGE) else f"{self.modality}.{self.key}"


def request_entries(request: Mapping[str, Any]) -> Iterator[RequestEntry]:
    """Yield each value of a `request` with its modality."""
    for key, source in request.items():
        if isinstance(source, Mapping):
            for inner_key, inner_source in source.items():
                yield RequestEntry(key, str(inner_key).removeprefix(f"{key}."), inner_source)
        else:
            modality = modality_of(key)
            yield RequestEntry(modality, key.removeprefix(f"{modality}."), source)


def modality_of(key: str) -> str:
    """Return the modality that a key at the top of a request names, or an empty string."""
    prefix = key.partition(".")[0]
    return prefix if prefix in (VIDEO, STATE) else ""


@dataclass(frozen=True)
class ModalityConfig:
    """A server's answer to `get_modality_config`. Whatever it leaves out is not checked, and has no history."""

    modalities: Mapping[str, Modality]
    array_layout: str = "msgpack-numpy"
    is_n15: bool = False
    """Whether the server is of N1.5, which alone sends each modality as a JSON text."""

    @classmethod
    def from_answer(cls, answer: object) -> "ModalityConfig":
        """Parse the decoded answer. Raise `PolicyError` if it is malformed, or its history cannot be given."""
        if not isinstance(answer, Mapping) or "error" in answer:  # A team's own server may lack the endpoint.
            return cls({})
        marked = {name: fields for name, fields in answer.items() if isinstance(fields, Mapping)}
        return cls(
            modalities={name: _parse_modality(name, fields.get("as_json", fields)) for name, fields in marked.items()},
            array_layout="npy" if any(_NPY_MARK in fields for fields in marked.values()) else "msgpack-numpy",
            is_n15=any(isinstance(fields.get("as_json"), str) for fields in marked.values()),
        )

    def __getitem__(self, modality: str) -> Modality:
        return self.modalities.get(modality, Modality())

    def ticks_ago(self, modality: str) -> Sequence[int]:
        """Return the age of each time step that the model takes of a modality, in the order in which it takes them."""
        return [-delta for delta in self[modality].delta_indices] or [0]

    def history_ticks(self, request: Mapping[str, Any]) -> dict[str, int]:
        """Return how far back each observation is needed, leaving out those of which the latest is enough."""
        ticks_by_name: dict[str, int] = {}
        for entry in request_entries(request):
            oldest = max(self.ticks_ago(entry.modality))
            for selection in selections_in(entry.source):
                if oldest > ticks_by_name.get(selection.name, 0):
                    ticks_by_name[selection.name] = oldest
        return ticks_by_name

    def check_manifest(self, server: ServerSpec) -> None:
        """Raise a `PolicyError` that lists where the manifest's `request`, `reply` and `chunk` do not fit the model."""
        problems = [*self._missing_keys(server.request), *self._reply_problems(server.reply)]
        chunk_length = len(self[ACTION].delta_indices)
        needed_count = server.stale_count + (server.run or 1)
        if 0 < chunk_length < needed_count:
            problems.append(f"`chunk` needs {needed_count} actions, and the model gives {chunk_length}")
        if problems:
            raise PolicyError(f"the manifest does not fit the server's model: {'; '.join(problems)}")

    def _missing_keys(self, request: Mapping[str, Any]) -> Iterator[str]:
        entries = list(request_entries(request))
        for modality in (VIDEO, STATE, LANGUAGE):
            sent_keys = [entry.key for entry in entries if (entry.modality or LANGUAGE) == modality]
            needed_keys = self[modality].keys
            if modality == LANGUAGE:
                needed_keys = needed_keys[:1]  # A model reads only the first.
                if _OLD_NAME_OF_TASK in request:
                    sent_keys.append("task")
            missing_keys = [key for key in needed_keys if key not in sent_keys]
            unknown_keys = [key for key in sent_keys if key not in self[modality].keys]
            if missing_keys:
                hint = f" (it has {', '.join(unknown_keys)}, which the model does not take)" if unknown_keys else ""
                yield f"`request` lacks {', '.join(missing_keys)} under `{modality}`{hint}"

    def _reply_problems(self, reply: Sequence[str]) -> Iterator[str]:
        action_keys = self[ACTION].keys
        names = [parse_selection(key).name.removeprefix(f"{ACTION}.") for key in reply]
        unknown_names = [name for name in names if name not in action_keys]
        if action_keys and unknown_names:
            yield f"`reply` has {', '.join(unknown_names)}, and the model gives {', '.join(action_keys)}"
        if len(action_keys) > 1 and not reply:
            yield f"the model gives {', '.join(action_keys)}, so list those that make the action under `reply`"


def _parse_modality(name: str, fields: Any) -> Modality:
    try:
        if isinstance(fields, str):
            fields = json.loads(fields)
        keys = tuple(key.removeprefix(f"{name}.") for key in fields.get("modality_keys", ()))
        delta_indices = tuple(int(delta) for delta in fields.get("delta_indices", ()))
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise PolicyError(f"the server's modality configuration for {name} is malformed: {fields!r:.100}") from error
    if name in (VIDEO, STATE) and not all(-MAX_HISTORY_TICKS <= delta <= 0 for delta in delta_indices):
        raise PolicyError(
            f"the model takes {name} at the delta indices {list(delta_indices)}, and simgate gives those from "
            f"-{MAX_HISTORY_TICKS} to 0"
        )
    return Modality(keys, delta_indices)
