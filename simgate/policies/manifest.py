"""A checkpoint's manifest.yaml: what the policy is, and the interface that it was trained for."""

import math
import operator
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, field_validator, model_validator

from simgate.policies.base import PROMPT
from simgate.policies.kinds import IMPORTED, SERVED_KINDS, Lerobot
from simgate.policies.servers.selections import parse_selection, parts_of
from simgate.tasks.spec import ActionMode
from simgate.workspace.documents import Document, KeyProblem, as_list, explain

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
DatasetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}(@[0-9a-f]{12})?$")]
"""NAME@VERSION, or NAME for every version."""
URL_SCHEMES = {"openpi": ("ws", "wss"), "groot": ("tcp",)}
"""The schemes that a server's address may have, by kind. A server that simgate starts has the first."""
_SAME_FOR_ALL_TASKS = {"task", "tasks", "kind", "sha256", "known_as", "server"}


def _split_command(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


class ManifestAction(Document):
    """The manifest's `action`: how the policy's actions were applied in training."""

    mode: ActionMode | None = None
    scale: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    """One scale for the whole action, or a scale for each of its values."""


class ManifestServer(Document):
    """The manifest's `server`: a command that serves the checkpoint, or the addresses of running servers."""

    command: Annotated[tuple[str, ...], BeforeValidator(_split_command)] = ()
    address: Names = ()
    replicas: int = Field(default=1, ge=1, le=64)
    """How many copies of the command to run."""
    ray_resources: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field({}, exclude_if=operator.not_)
    """What each copy reserves on a Ray cluster, by Ray's names: `CPU`, `GPU`, or one that the nodes declare."""
    in_flight: int = Field(default=2, ge=1, le=256)
    """How many requests each worker may have open for each replica."""
    batch: int = Field(default=1, ge=1, le=1024)
    """How many episodes go in one request to GR00T."""
    timeout_s: float = Field(default=60.0, gt=0, le=3600)
    start_timeout_s: float = Field(default=600.0, gt=0)
    token_env: str | None = None
    """The environment variable that contains the token."""
    arrays: Literal["npy", "msgpack-numpy"] | None = None
    """How GR00T encodes arrays, which differs between its releases. By default it is detected."""

    @field_validator("token_env")
    @classmethod
    def _check_variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", name):
            raise ValueError("it takes the name of an environment variable, in capitals, and never the token itself.")
        return name

    @model_validator(mode="after")
    def _check_command_or_address(self) -> "ManifestServer":
        if bool(self.command) == bool(self.address):
            raise ValueError("give either a `command` that serves the checkpoint's folder, or an `address`.")
        if self.command and not any("{port}" in word for word in self.command):
            raise KeyProblem(["command"], "it needs {port}, for which simgate puts the port to listen on.")
        if self.address and self.replicas > 1:
            raise KeyProblem(["replicas"], "that goes with a command. List an address for each replica.")
        if self.address and self.ray_resources:
            raise KeyProblem(["ray_resources"], "that goes with a command, since simgate starts no other server.")
        if self.ray_resources.get("GPU", 0) > 1 and self.ray_resources["GPU"] % 1:
            raise KeyProblem(["ray_resources", "GPU"], "Ray gives a part of one GPU, or a whole number of them.")
        for name in self.ray_resources:
            if name.upper().rstrip("S") in ("CPU", "GPU", "MEMORY") and name not in ("CPU", "GPU"):
                raise KeyProblem(["ray_resources", name], "write `CPU`, `GPU`, or a resource that the nodes declare.")
        if any("@" in address or "?" in address for address in self.address):
            raise KeyProblem(["address"], "it would put a secret on record. Name a variable under `token_env`.")
        return self


class ManifestChunk(Document):
    """The manifest's `chunk`: how the chunks of actions that a server returns are run."""

    run: int | None = Field(default=None, ge=1)
    """How many actions of a chunk run before the next request. By default all of them do."""
    delay_s: float = Field(default=0.0, ge=0, le=60)
    """The inference delay, in simulated time."""
    meanwhile: Literal["wait", "move"] = "wait"
    """Whether the robot rests during the delay, or goes on with the old chunk."""


class Manifest(Document):
    """The keys of a manifest.yaml. docs/checkpoints.md and docs/policy-servers.md describe them."""

    format: Literal[1] = 1
    task: str = ""
    tasks: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The tasks of a checkpoint that does several, each with the keys that differ for it."""
    kind: Annotated[str, StringConstraints(min_length=1)]
    """A built-in kind, a plug-in's kind, or `imported`."""
    entry: str = ""
    observations: Names = ()
    features: dict[str, Names] = Field(default={}, exclude_if=operator.not_)
    """By input of a LeRobot policy: the observations that are joined to make it."""
    reordered: bool = False
    """Whether the order of `observations` is meant to differ from the task's."""
    batched: bool = False
    units: dict[str, str] = {}  # noqa: RUF012
    action: ManifestAction = ManifestAction()
    control_hz: float | None = Field(default=None, gt=0)
    server: ManifestServer | None = None
    request: dict[str, Any] = {}  # noqa: RUF012
    reply: Names = ()
    prompt: str = ""
    chunk: ManifestChunk = ManifestChunk()
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)] | None = None
    """The declared hash of a checkpoint whose files simgate never sees."""
    known_as: str | None = None
    """A name that identifies an imported checkpoint in place of `sha256`."""
    trained_on: Annotated[tuple[DatasetName, ...], BeforeValidator(as_list)] = ()
    source: str = ""
    description: str = ""

    @property
    def file(self) -> str:
        """The file that `entry` names, without a Python entry's function or class."""
        return self.entry.rsplit(":", 1)[0] if self.kind == "python" else self.entry

    @property
    def observation_names(self) -> tuple[str, ...]:
        """The names of the observations that reach the policy, from `observations`, `features` or `request`."""
        if self.observations:
            return self.observations
        if self.features:
            return tuple(dict.fromkeys(name for names in self.features.values() for name in names))
        names = [parse_selection(name).name for name in _names_in(self.request) if name != PROMPT]
        return tuple(dict.fromkeys(names))

    @property
    def unverified(self) -> bool:
        """Whether the checkpoint's hash is only declared, because simgate does not see the files that run."""
        return self.kind == IMPORTED or bool(self.server and self.server.address)

    def split_by_task(self) -> tuple["Manifest", ...]:
        """Return a complete manifest for each of the checkpoint's tasks, sorted by the task's name."""
        if not self.tasks:
            return (self,)
        return tuple(self._for_task(task) for task in sorted(self.tasks))

    def _for_task(self, task: str) -> "Manifest":
        overrides = self.tasks[task] or {}
        forbidden = sorted(_SAME_FOR_ALL_TASKS.intersection(overrides))
        if forbidden:
            raise KeyProblem(["tasks", task, forbidden[0]], "that is the same for all of a checkpoint's tasks.")
        shared = self.model_dump(exclude={"tasks"}, exclude_defaults=True)
        try:
            return Manifest.model_validate(shared | overrides | {"task": task})
        except ValidationError as invalid:
            keys, message = next(explain(invalid))
            raise KeyProblem(["tasks", task, *keys], message) from invalid

    @field_validator("tasks", mode="before")
    @classmethod
    def _accept_list_of_tasks(cls, tasks: object) -> object:
        if isinstance(tasks, list | tuple):
            return {str(task): None for task in tasks}
        return tasks

    @model_validator(mode="after")
    def _check_keys(self) -> "Manifest":
        if bool(self.task) == bool(self.tasks):
            raise KeyProblem(["task"], "give `task`, or `tasks` for a checkpoint that does several.")
        if self.tasks:
            self.split_by_task()  # This validates each task's manifest.
            return self

        self._check_keys_suit_kind()
        if self.kind == IMPORTED:
            if not (self.sha256 or self.known_as):
                raise KeyProblem(["sha256"], "give its hash, or else a name under `known_as`.")
            return self

        if self.kind == Lerobot.name:
            if not self.observation_names:
                raise KeyProblem(["features"], "name the observation for each input, as `observation.state: joints`.")
            return self

        self._check_observations()
        if self.kind in SERVED_KINDS:
            self._check_server()
        else:
            self._check_entry()
        return self

    def _check_keys_suit_kind(self) -> None:
        is_served = self.kind in SERVED_KINDS
        is_imported = self.kind == IMPORTED
        is_lerobot = self.kind == Lerobot.name
        allowed_by_key = {
            "features": is_lerobot,
            "observations": not is_lerobot,
            "server": is_served,
            "request": is_served,
            "reply": is_served,
            "prompt": is_served,
            "chunk": is_served,
            "entry": not is_served and not is_imported and not is_lerobot,
            "batched": self.kind == "python",
            "known_as": is_imported,
            "sha256": self.unverified,
        }
        for key, is_allowed in allowed_by_key.items():
            if not is_allowed and getattr(self, key) != type(self).model_fields[key].default:
                raise KeyProblem([key], f"this checkpoint, of the kind {self.kind}, does not take that.")

    def _check_observations(self) -> None:
        if not self.observation_names or (self.observations and self.request):
            if self.kind in SERVED_KINDS:
                raise KeyProblem(["observations"], "list what it takes, here or else in `request`.")
            raise KeyProblem(["observations"], "list what it takes.")
        for index, name in enumerate(self.observations):
            if name in self.observations[:index]:
                raise KeyProblem(["observations", index], f"'{name}' is listed twice.")

    def _check_entry(self) -> None:
        if not self.entry or (self.kind == "python" and ":" not in self.entry):
            raise KeyProblem(["entry"], "name its file, and for Python the function or class, as in policy.py:act.")
        path = PurePosixPath(self.file)
        if path.is_absolute() or ".." in path.parts:
            raise KeyProblem(["entry"], "the file must lie in the checkpoint's folder, or its hash would miss it.")

    def _check_server(self) -> None:
        if not self.server:
            raise KeyProblem(["server"], "say how it is served, by a `command` or at an `address`.")
        schemes = URL_SCHEMES[self.kind]
        for address in self.server.address:
            url = urlsplit(address)
            if url.scheme not in schemes or not url.hostname or url.port == 0:
                raise KeyProblem(["server", "address"], f"write it as {schemes[0]}://HOST:PORT.")
        if self.server.address and not self.sha256:
            raise KeyProblem(["sha256"], "a server does not say which checkpoint it holds, so declare its hash.")
        if self.kind == "openpi" and (self.server.batch > 1 or self.server.arrays):
            raise KeyProblem(["server"], "`batch` and `arrays` are for GR00T alone.")
        if self.request and bool(self.prompt) != (PROMPT in _names_in(self.request)):
            raise KeyProblem(["prompt"], f"give it a text here, and a place in `request` as the value `{PROMPT}`.")
        if self.kind == "groot" and not self.request:
            raise KeyProblem(["request"], "say which observation goes under which of `video` and `state`.")


def _names_in(request: Mapping[str, Any]) -> Iterator[str]:
    """Yield every name among the values of a `request`, at any depth."""
    for key, source in request.items():
        if isinstance(source, Mapping):
            yield from _names_in(source)
            continue
        parts = parts_of(source)
        names = [part for part in parts if isinstance(part, str)]
        constants = [part for part in parts if type(part) in (int, float) and math.isfinite(part)]
        if not parts or len(names) + len(constants) < len(parts) or (PROMPT in names and source != PROMPT):
            raise KeyProblem(
                ["request"], f"{key} takes an observation, a slice of one, a number, a list of those, or `{PROMPT}`."
            )
        yield from names
