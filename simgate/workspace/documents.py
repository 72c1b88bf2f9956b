"""YAML that people write: read it, check it against a model, and point at the line that is wrong."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from simgate.errors import InputError, suggest
from simgate.system.text import decode

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 32

Keys = Sequence[str | int]


class KeyProblem(ValueError):
    """Raised by a validator to blame a key below the one that it validates."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError(f"'{name}' is no valid name: use up to 100 letters, digits, '.', '_' and '-'.")
    return name


def as_list(found: object) -> object:
    """A single value may stand for a list of one."""
    return found if isinstance(found, list | tuple) else [found]


Name = Annotated[str, AfterValidator(check_name)]


def is_stored(info: ValidationInfo) -> bool:
    """Say whether a record is being read. That must open though a task, a fault or a key in it has since gone."""
    return bool((info.context or {}).get("stored"))


class Document(BaseModel):
    """A mapping in a file that people write. An unknown key is an error.

    A field's key is frozen: to rename the field, keep the key as its `alias`.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {str(field.validation_alias or name): field for name, field in cls.model_fields.items()}
        if is_stored(info):
            data = {key: value for key, value in data.items() if key in fields}
        for key, value in data.items():
            if key not in fields:
                raise KeyProblem([key], f"unknown key. {suggest(str(key), fields)}")
            if isinstance(value, bool) and fields[key].annotation in (int, float, int | None, float | None):
                raise KeyProblem([key], f"found {str(value).lower()}, and it takes a number.")
        data = data | {"format": 1} if data.get("format") == "1" else data
        return {key: value for key, value in data.items() if value is not None or fields[key].is_required()}


D = TypeVar("D", bound=Document)


def load(path: Path, model: type[D], **context: Any) -> D:
    """Read a file of one document. The model's validators get the `context`."""
    documents = load_all(path, model, **context)
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents. Keep one, and remove the '---' between them.")
    return documents[0] if documents else _validate(path, model, {}, None, context)


def load_all(path: Path, model: type[D], keep: Callable[[Any], bool] = lambda value: True, **context: Any) -> list[D]:
    """`keep` sees each document before it is checked."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a YAML file.")
    text, parsed = decode(data).rstrip("\x1a\x00").replace("\u00a0", " "), []
    try:
        for node in YAML(typ="safe", pure=True).compose_all(text):
            _check_size(path, node, 0, count())
            parsed.append((YAML(typ="safe", pure=True).constructor.construct_document(node), node))
    except RecursionError as error:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from error
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        raise InputError(f"{path}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{hint}") from error
    return [_validate(path, model, value, node, context) for value, node in parsed if value is not None and keep(value)]


def dump(value: object, inline: bool = True) -> str:
    """`inline` puts a list or a mapping of plain values on one line."""
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None if inline else False, 120
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, out)
    return out.getvalue()


def _check_size(path: Path, node: Node, depth: int, seen: Iterator[int]) -> None:
    """Aliases let a small file stand for a huge value, so count what it stands for."""
    if depth > MAX_DEPTH or next(seen) > MAX_VALUES:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep, or holds more than {MAX_VALUES:,} values.")
    if not isinstance(node, ScalarNode):
        for child in node.value:
            for part in child if isinstance(child, tuple) else (child,):
                _check_size(path, part, depth + 1, seen)


def _validate(path: Path, model: type[D], value: object, node: Node | None, context: Mapping[str, object]) -> D:
    try:
        return model.model_validate(value, context={"folder": path.parent, **context})
    except ValidationError as invalid:
        lines = []
        for keys, message in explain(invalid):
            lines.append(f"{path}:{_line(node, keys)}: {'.'.join(map(str, keys))}{': ' if keys else ''}{message}")
        raise InputError("\n".join(lines)) from invalid


def explain(invalid: ValidationError) -> Iterator[tuple[Keys, str]]:
    for error in invalid.errors():
        cause = error.get("ctx", {}).get("error")
        keys = [*error["loc"], *getattr(cause, "keys", ())]
        if cause is not None:
            yield keys, str(cause)
        elif error["type"] == "missing":
            yield keys, "this key is required."
        elif error["type"] == "model_type":
            yield keys, f"found {error['input']!r:.60}, and it takes lines of 'key: value'."
        else:
            yield keys, f"found {error['input']!r:.60}. {error['msg']}."


def _line(node: Node | None, keys: Keys) -> int:
    """The line of the deepest of `keys` that the file has."""
    line: int = node.start_mark.line if node else 0
    for key in keys:
        if isinstance(node, MappingNode):
            for name, child in node.value:
                if name.value == str(key):
                    line, node = name.start_mark.line, child
        elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
    return line + 1
