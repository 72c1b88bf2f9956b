"""A checkpoint's manifest.yaml: what the policy is, and the interface that it was trained for."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, field_validator, model_validator

from simgate.policies.base import PROMPT
from simgate.policies.kinds import SERVED
from simgate.policies.servers.chunks import CHANNELS_FIRST
from simgate.tasks.spec import ActionMode
from simgate.workspace.documents import Document, KeyProblem, as_list, explain

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
DatasetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}(@[0-9a-f]{12})?$")]
"""NAME@VERSION, or NAME for every version."""
SCHEMES = {"openpi": ("ws", "wss"), "groot": ("tcp",)}


class ManifestAction(Document):
    mode: ActionMode | None = None
    scale: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()


class ManifestServer(Document):
    command: Annotated[tuple[str, ...], BeforeValidator(lambda c: shlex.split(c) if isinstance(c, str) else c)] = ()
    address: Names = ()
    replicas: int = Field(default=1, ge=1, le=64)
    in_flight: int = Field(default=2, ge=1, le=256)
    batch: int = Field(default=1, ge=1, le=1024)
    timeout_s: float = Field(default=60.0, gt=0, le=3600)
    start_timeout_s: float = Field(default=600.0, gt=0)
    token_env: str | None = None
    arrays: Literal["npy", "msgpack-numpy"] | None = None

    @field_validator("token_env")
    @classmethod
    def _a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", name):
            raise ValueError("it takes the name of an environment variable, in capitals, and never the token itself.")
        return name

    @model_validator(mode="after")
    def _one_way(self) -> "ManifestServer":
        if bool(self.command) == bool(self.address):
            raise ValueError("give either a `command` that serves the checkpoint's folder, or an `address`.")
        if self.command and not any("{port}" in word for word in self.command):
            raise KeyProblem(["command"], "it needs {port}, for which simgate puts the port to listen on.")
        if self.address and self.replicas > 1:
            raise KeyProblem(["replicas"], "that goes with a command. List an address for each replica.")
        if any(mark in address for address in self.address for mark in "@?"):
            raise KeyProblem(["address"], "it would put a secret on record. Name a variable under `token_env`.")
        return self


class ManifestChunk(Document):
    run: int | None = Field(default=None, ge=1)
    delay_s: float = Field(default=0.0, ge=0, le=60)
    meanwhile: Literal["wait", "move"] = "wait"


class Manifest(Document):
    format: Literal[1] = 1
    task: str = ""
    tasks: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For a checkpoint with several: the keys that differ for each."""
    kind: Annotated[str, StringConstraints(min_length=1)]
    """One of simgate's own, `imported`, or a plug-in's."""
    entry: str = ""
    observations: Names = ()
    reordered: bool = False
    """That the order is meant to differ from the task's own."""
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
    known_as: str | None = None
    """These two stand in for files that simgate never sees."""
    trained_on: Annotated[tuple[DatasetName, ...], BeforeValidator(as_list)] = ()
    source: str = ""
    description: str = ""

    @property
    def file(self) -> str:
        return self.entry.rsplit(":", 1)[0] if self.kind == "python" else self.entry

    @property
    def takes(self) -> tuple[str, ...]:
        """The observations that reach it."""
        named = (name.removesuffix(CHANNELS_FIRST) for name in _leaves(self.request) if name != PROMPT)
        return self.observations or tuple(dict.fromkeys(named))

    @property
    def unverified(self) -> bool:
        """Whether its hash is only declared."""
        return self.kind == "imported" or bool(self.server and self.server.address)

    def each(self) -> tuple["Manifest", ...]:
        """One for each of its tasks, by name."""
        shared, found = self.model_dump(exclude={"tasks"}, exclude_defaults=True), []
        for task, own in sorted(self.tasks.items()):
            if fixed := sorted({"task", "tasks", "kind", "sha256", "known_as", "server"}.intersection(own or {})):
                raise KeyProblem(["tasks", task, fixed[0]], "that is the same for all of a checkpoint's tasks.")
            try:
                found.append(Manifest.model_validate(shared | (own or {}) | {"task": task}))
            except ValidationError as invalid:
                keys, message = next(explain(invalid))
                raise KeyProblem(["tasks", task, *keys], message) from invalid
        return tuple(found) or (self,)

    @field_validator("tasks", mode="before")
    @classmethod
    def _listed(cls, found: object) -> object:
        return dict.fromkeys(map(str, found)) if isinstance(found, list | tuple) else found

    @model_validator(mode="after")
    def _is_whole(self) -> "Manifest":
        if bool(self.task) == bool(self.tasks):
            raise KeyProblem(["task"], "give `task`, or `tasks` for a checkpoint that does several.")
        if self.tasks:
            self.each()
            return self
        local, served = self.kind not in (*SERVED, "imported"), self.kind in SERVED
        applies = dict.fromkeys(("server", "request", "reply", "prompt", "chunk"), served)
        applies |= {"entry": local, "batched": self.kind == "python", "known_as": self.kind == "imported"}
        for key, fits in (applies | {"sha256": self.unverified}).items():
            if not fits and getattr(self, key) != type(self).model_fields[key].default:
                raise KeyProblem([key], f"this checkpoint, of the kind {self.kind}, does not take that.")
        if self.kind == "imported":
            if not (self.sha256 or self.known_as):
                raise KeyProblem(["sha256"], "give its hash, or else a name under `known_as`.")
            return self
        if not self.takes or (self.observations and self.request):
            raise KeyProblem(["observations"], f"list what it takes{', here or else in `request`' * served}.")
        for index, name in enumerate(self.observations):
            if name in self.observations[:index]:
                raise KeyProblem(["observations", index], f"'{name}' is listed twice.")
        return self._check_server() if served else self._check_entry()

    def _check_entry(self) -> "Manifest":
        if not self.entry or (self.kind == "python" and ":" not in self.entry):
            raise KeyProblem(["entry"], "name its file, and for Python the function or class, as in policy.py:act.")
        if PurePosixPath(self.file).is_absolute() or ".." in PurePosixPath(self.file).parts:
            raise KeyProblem(["entry"], "the file must lie in the checkpoint's folder, or its hash would miss it.")
        return self

    def _check_server(self) -> "Manifest":
        if not self.server:
            raise KeyProblem(["server"], "say how it is served, by a `command` or at an `address`.")
        for address in map(urlsplit, self.server.address):
            if address.scheme not in SCHEMES[self.kind] or not address.hostname or address.port == 0:
                raise KeyProblem(["server", "address"], f"write it as {SCHEMES[self.kind][0]}://HOST:PORT.")
        if self.server.address and not self.sha256:
            raise KeyProblem(["sha256"], "a server does not say which checkpoint it holds, so declare its hash.")
        if self.kind == "openpi" and (self.server.batch > 1 or self.server.arrays):
            raise KeyProblem(["server"], "`batch` and `arrays` are for GR00T alone.")
        if self.request and bool(self.prompt) != (PROMPT in _leaves(self.request)):
            raise KeyProblem(["prompt"], f"give it a text here, and a place in `request` as the value `{PROMPT}`.")
        if self.kind == "groot" and not self.request:
            raise KeyProblem(["request"], "say which observation goes under which of `video` and `state`.")
        return self


def _leaves(request: Mapping[str, Any]) -> Iterator[str]:
    for key, source in request.items():
        if isinstance(source, Mapping):
            yield from _leaves(source)
        elif (names := source if isinstance(source, list) else [source]) and all(isinstance(n, str) for n in names):
            yield from names
        else:
            raise KeyProblem(["request"], f"{key} takes the name of an observation, a list of them, or `{PROMPT}`.")
