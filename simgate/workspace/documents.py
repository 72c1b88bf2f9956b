"""YAML that people write: read it, check it against a model, and point at the line that is wrong."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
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
LONG_TEXT_CHARACTERS = 16 << 10
"""A longer text is parsed by libyaml, which is then worth importing."""
MAX_LISTED_PROBLEMS = 50

Keys = Sequence[str | int]
"""The way to a value in a document: keys of mappings, and indices of lists."""
_NUMBER_TYPES = (int, float, int | None, float | None)


class KeyProblem(ValueError):
    """Raised by a validator to blame a key below the one that it validates."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def check_name(name: str) -> str:
    """Return the name if it can name a scenario, a checkpoint or the like, and raise ValueError if it cannot."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError(f"'{name}' is no valid name: use up to 100 letters, digits, '.', '_' and '-'.")
    return name


def as_list(value: object) -> object:
    """Wrap a single value in a list, so that people may write it without brackets."""
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, AfterValidator(check_name)]


def is_stored(info: ValidationInfo) -> bool:
    """Say whether a record is being validated. It must open even if a task, a fault or a key in it has gone."""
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
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """Refuse unknown keys, and drop the empty ones so that they take their defaults."""
        if not isinstance(data, dict):
            return data
        fields = {str(field.validation_alias or name): field for name, field in cls.model_fields.items()}
        if is_stored(info):
            data = {key: value for key, value in data.items() if key in fields}
        for key, value in data.items():
            if key not in fields:
                raise KeyProblem([key], f"unknown key. {suggest(str(key), fields)}")
            if isinstance(value, bool) and fields[key].annotation in _NUMBER_TYPES:
                raise KeyProblem([key], f"found {str(value).lower()}, and it takes a number.")
        if data.get("format") == "1":
            data = data | {"format": 1}
        return {key: value for key, value in data.items() if value is not None or fields[key].is_required()}


_Model = TypeVar("_Model", bound=Document)


@dataclass(frozen=True)
class ParsedDocument:
    """One document of a YAML file, before it is checked against a model."""

    path: Path
    value: Any
    node: Node | None = None
    label: str = ""
    """What its errors are about, where one document describes several things."""
    written_at: Keys = ()
    """Where the keys are that override those at the top of the document."""

    def variant(self, value: object, label: str, written_at: Keys = ()) -> "ParsedDocument":
        """Return one of the several things that the document describes, whose errors point at its lines."""
        return replace(self, value=value, label=label, written_at=written_at)

    def validate(self, model: type[_Model], **context: Any) -> _Model:
        """Check it against a model, whose validators get the `context`."""
        try:
            return model.model_validate(self.value, context={"folder": self.path.parent, **context})
        except ValidationError as invalid:
            problems = islice(explain(invalid), MAX_LISTED_PROBLEMS)
            lines = [self.describe_problem(keys, message) for keys, message in problems]
            if invalid.error_count() > len(lines):
                lines.append(f"{self.path}: and {invalid.error_count() - len(lines):,} more.")
            raise InputError("\n".join(lines)) from invalid

    def describe_problem(self, keys: Keys, message: str) -> str:
        """Put the file, the line and the keys before a message."""
        parts = [f"{self.path}:{self.line_of(keys)}", self.label, ".".join(map(str, keys)), message]
        return ": ".join(part for part in parts if part)

    def line_of(self, keys: Keys) -> int:
        """Return the line, counted from 1, of the deepest of `keys` that the file has. An override wins a tie."""
        depth, line = _find_keys(self.node, keys)
        override_depth, override_line = _find_keys(self.node, [*self.written_at, *keys])
        return override_line if override_depth - len(self.written_at) >= depth else line


def load(path: Path, model: type[_Model], **context: Any) -> _Model:
    """Read a file of one document. The model's validators get the `context`."""
    return parse_one(path).validate(model, **context)


def parse_one(path: Path) -> ParsedDocument:
    """Parse a file of one document. An empty file is an empty mapping, and so takes all the defaults."""
    documents = parse_all(path)
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents. Keep one, and remove the '---' between them.")
    return documents[0] if documents else ParsedDocument(path, {})


def parse_all(path: Path) -> list[ParsedDocument]:
    """Parse a file of any number of documents, leaving out the empty ones."""
    parsed = _parse(path, _read_text(path))
    return [ParsedDocument(path, value, node) for value, node in parsed if value is not None]


def parse_text(text: str, name: str) -> Any:
    """Return the value of the first document in a text, or None if it has none. Errors call the text `name`."""
    parsed = _parse(Path(name), text)
    return parsed[0][0] if parsed else None


def dump(value: object, inline: bool = True) -> str:
    """Return a value as YAML. With `inline`, a list or a mapping of plain values goes on one line."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = None if inline else False
    yaml.width = 120
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()


def explain(invalid: ValidationError) -> Iterator[tuple[Keys, str]]:
    """Yield each of pydantic's errors as the keys that it is about, and a plain message."""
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


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a YAML file.")
    text = decode(data).rstrip("\x1a\x00")  # Some editors mark or pad the end of a file.
    return text.replace("\u00a0", " ")  # Text that is pasted from a web page is indented with no-break spaces.


def _parse(path: Path, text: str) -> list[tuple[Any, Node]]:
    """Return each document's value, with the node that knows its line numbers."""
    parsed = []
    try:
        constructor = YAML(typ="safe", pure=True).constructor
        for node in _compose_all(path, text):
            _check_size(path, node, depth=0, counter=count())
            parsed.append((constructor.construct_document(node), node))
    except RecursionError as error:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from error
    except (YAMLError, ValueError, TypeError) as error:
        position = getattr(error, "problem_mark", None)
        place = f"{path}:{position.line + 1}" if position else str(path)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        raise InputError(f"{place}: not valid YAML: {problem}.{hint}") from error
    return parsed


def _compose_all(path: Path, text: str) -> Iterable[Node]:
    """Return the root node of each document."""
    if len(text) > LONG_TEXT_CHARACTERS:
        from simgate.workspace import long_yaml

        try:
            roots = long_yaml.compose_all(text, MAX_DEPTH, MAX_VALUES)
        except long_yaml.TooLargeError as error:
            raise _too_large(path) from error
        if roots is not None:
            return roots
    nodes: Iterable[Node] = YAML(typ="safe", pure=True).compose_all(text)
    return nodes


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is nested more than {MAX_DEPTH} deep, or holds more than {MAX_VALUES:,} values.")


def _check_size(path: Path, node: Node, depth: int, counter: Iterator[int]) -> None:
    """Count the values with every alias expanded, since aliases let a small file describe a huge value."""
    if depth > MAX_DEPTH or next(counter) > MAX_VALUES:
        raise _too_large(path)
    if isinstance(node, ScalarNode):
        return
    for entry in node.value:
        children = entry if isinstance(entry, tuple) else (entry,)  # A mapping's entry is a key and a value.
        for child in children:
            _check_size(path, child, depth + 1, counter)


def _find_keys(node: Node | None, keys: Keys) -> tuple[int, int]:
    """Return how many of `keys` the file has, and the line of the last of those, counted from 1."""
    line: int = node.start_mark.line if node else 0
    depth = 0
    for key in keys:
        if isinstance(node, MappingNode):
            for name, child in node.value:
                if name.value == str(key):
                    line = name.start_mark.line
                    node = child
                    depth += 1
                    break
        elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
            depth += 1
    return depth, line + 1
