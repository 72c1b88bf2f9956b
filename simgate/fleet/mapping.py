"""Source mappings, which say what a file contains and what its columns and words mean where simgate cannot tell."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AllowInfNan, BeforeValidator, PositiveFloat, ValidationError, model_validator

from simgate.errors import InputError, suggest
from simgate.fleet.detectors.catalogue import Detectors
from simgate.fleet.fields import ALL_FIELDS, FIELDS, Field, TableKind
from simgate.fleet.logs.recording import ActionSpace, SignalRole
from simgate.fleet.scores import ScoreColumnOrHeader
from simgate.fleet.tables.cells import UNITS, DecimalMark, word_key
from simgate.fleet.tables.dates import DateOrder
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem, as_list
from simgate.workspace.settings import Measure

SHIPPED_MAPPINGS = Path(__file__).parent / "mappings"
"""The folder of the mappings that ship with simgate."""
LOG_LABELS = ("robot", "task", "checkpoint", "origin", "start")
"""The fields that a log's metadata may give."""

_SETTABLE_KEYS = (
    "sheet",
    "timezone",
    "date_order",
    "decimal",
    "encoding",
    "path",
    "deployments",
    "angles",
    "actions",
    "rate_hz",
)
"""The keys that `--set` changes. With any other name it gives a constant."""
_MOST_COLUMNS_BY_FORM = {"number": 100, "time": 2}


def _as_text(value: Any) -> Any:
    """Turn a scalar back into text. YAML reads true, 1 and 2025-03-14 as other types, but here they are cells."""
    if value is None or isinstance(value, dict | list):
        return value
    return str(value)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _check_signal_patterns(value: Any) -> Any:
    """Accept a pattern, a list of patterns, or a column for each joint."""
    if isinstance(value, dict):
        patterns = list(value.values())
    elif isinstance(value, list | tuple):
        patterns = list(value)
    else:
        patterns = [value]
    if not all(isinstance(pattern, str) and pattern.strip("/") for pattern in patterns):
        raise ValueError(f"found {value!r:.60}. Write a pattern such as 'target_*', a list of them, or JOINT: COLUMN.")
    if isinstance(value, dict):
        return {str(joint): column for joint, column in value.items()}
    return patterns


def _check_flag_meaning(value: Any) -> Any:
    """Accept a type of incident, or a type for each of the column's codes."""
    types = value.values() if isinstance(value, dict) else [value]
    if not all(isinstance(name, str) and slug(name) for name in types):
        raise ValueError(f"found {value!r:.60}. Write a type of incident, or CODE: TYPE for each code.")
    if isinstance(value, dict):
        return {str(code): name for code, name in value.items()}
    return value


class SourceMapping(Document):
    """How to read the files of one source. docs/fleet-data.md and docs/logs.md describe the keys."""

    format: Literal[1] = 1
    kind: TableKind | None = None
    files: Texts = ()
    sheet: str | None = None
    columns: dict[str, Texts] = {}  # noqa: RUF012 (pydantic copies defaults)
    constants: dict[str, Text] = {}  # noqa: RUF012
    words: dict[str, dict[Text, Text]] = {}  # noqa: RUF012
    units: dict[str, str] = {}  # noqa: RUF012
    scores: dict[Measure, ScoreColumnOrHeader] | None = None
    codes: dict[Text, Text] = {}  # noqa: RUF012
    failure_reasons: dict[Text, Literal["error", "failure"]] = {}  # noqa: RUF012
    path: str | None = None
    deployments: str | None = None
    signals: dict[SignalRole, Annotated[Any, BeforeValidator(_check_signal_patterns)]] | None = None
    joints: Texts = ()
    angles: Literal["rad", "deg"] = "rad"
    actions: ActionSpace | None = None
    rate_hz: Annotated[PositiveFloat, AllowInfNan(False)] | None = None
    flags: dict[Text, Annotated[Any, BeforeValidator(_check_flag_meaning)]] = {}  # noqa: RUF012
    metadata: dict[str, Text] = {}  # noqa: RUF012
    definitions: dict[str, str] = {}  # noqa: RUF012
    detectors: Detectors = Detectors()
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> "SourceMapping":
        fields = FIELDS[self.kind] if self.kind else ALL_FIELDS
        _check_field_names("columns", self.columns, fields)
        _check_field_names("constants", self.constants, fields)
        _check_field_names("words", self.words, fields)
        _check_field_names("units", self.units, fields)
        _check_field_names("metadata", self.metadata, LOG_LABELS)
        _check_path(self.path or "", fields)
        _check_column_counts(self.columns, fields)
        _check_units(self.units, fields)
        _check_words(self.words, fields)
        _check_timezone(self.timezone)
        if self.encoding is not None:
            _check_encoding(self.encoding)
        return self

    @property
    def sha256(self) -> str:
        """A hash of how the mapping reads a file. It leaves out defaults, so a new key does not change it."""
        return hash_value(self.model_dump(mode="json", exclude={"files"}, exclude_defaults=True))

    def custom_words_for(self, name: str) -> dict[str, str]:
        """Return the meaning of each of the mapping's words for a field, by its `word_key`."""
        return {word_key(word): meaning for word, meaning in self.words.get(name, {}).items()}

    def latency_scale(self, name: str) -> float:
        """Return the seconds in one unit of a latency signal, from `units` or from the end of the signal's name."""
        unit = self.units.get("latency_s") or slug(name).rpartition("-")[2]
        return UNITS["s"].get(unit, 1.0)

    def with_path_constants(self, name: str) -> "SourceMapping":
        """Add the constants that a file's path gives, by the key `path` or in folders such as robot=r7."""
        from_path = dict(re.findall(r"(?:^|/)(robot|task|checkpoint)=([^/]+)(?=/)", name))
        if self.path:
            match = re.search(_path_regex(self.path), name, re.IGNORECASE)
            if not match:
                raise InputError(f"its path does not end as its mapping says, in {self.path}.")
            from_path |= match.groupdict()
        if not from_path:
            return self
        return self.model_copy(update={"constants": from_path | self.constants})

    def with_overrides(self, kind: str | None, assignments: Sequence[str]) -> "SourceMapping":
        """Return the mapping with `--as KIND` and each `--set NAME=VALUE` applied."""
        if not kind and not assignments:
            return self
        content = self.model_dump(exclude_defaults=True)
        if kind:
            content["kind"] = kind
        for assignment in assignments:
            name, _, value = assignment.partition("=")
            if not value:
                raise InputError(f"--set takes NAME=VALUE, as in checkpoint=v2. Found '{assignment}'.")
            if name in _SETTABLE_KEYS:
                content[name] = value
            else:
                content.setdefault("constants", {})[name] = value
        try:
            return SourceMapping.model_validate(content)
        except ValidationError as invalid:
            keys, message = next(documents.explain(invalid))
            flag = "--as" if keys[-1] == "kind" else f"--set {keys[-1]}"
            raise InputError(f"{flag}: {message}") from invalid


def _check_field_names(section: str, names: Collection[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            raise KeyProblem([section, name], f"unknown field. {suggest(name, known_names)}")


def _check_path(pattern: str, fields: dict[str, Field]) -> None:
    names = re.findall(r"\{(.*?)\}", pattern)
    for name in names:
        if name not in fields or names.count(name) > 1:
            raise KeyProblem(["path"], f"{{{name}}} is not a field, or is there twice. {suggest(name, fields)}")


def _check_column_counts(columns: dict[str, tuple[str, ...]], fields: dict[str, Field]) -> None:
    for name, headers in columns.items():
        if len(headers) > _MOST_COLUMNS_BY_FORM.get(fields[name].form, 1):
            raise KeyProblem(["columns", name], "too many columns. Only a measure, or a date and a time, take several.")


def _check_units(units: dict[str, str], fields: dict[str, Field]) -> None:
    for name, unit in units.items():
        known_units = UNITS[fields[name].unit]
        if unit not in known_units:
            raise KeyProblem(["units", name], f"unknown unit '{unit}'. {suggest(unit, known_units)}")


def _check_words(words: dict[str, dict[str, str]], fields: dict[str, Field]) -> None:
    for name, meanings in words.items():
        field = fields[name]
        if field.form not in ("word", "outcome"):
            continue
        for word, meaning in meanings.items():
            if word_key(meaning) not in field.words:
                hint = suggest(meaning, set(field.words.values()))
                raise KeyProblem(["words", name, word], f"'{meaning}' is no {name}. {hint}")


def _check_timezone(timezone: str) -> None:
    if timezone == "UTC":  # Listing the zones is slow.
        return
    zones = available_timezones()
    if timezone not in zones:
        hint = suggest(timezone, zones)
        if len(hint) >= 80:  # None is near, so it lists them all.
            hint = "Write it as Europe/Paris."
        raise KeyProblem(["timezone"], f"unknown time zone. {hint}")


def _check_encoding(name: str) -> None:
    try:
        "text".encode(name)  # Unlike a look-up, this also refuses codecs such as base64.
    except (LookupError, ValueError) as error:
        advice = "Use Python's name for it, such as utf-8, cp1251 or shift-jis."
        raise KeyProblem(["encoding"], f"unknown encoding '{name}'. {advice}") from error


def _path_regex(pattern: str) -> str:
    """Translate a pattern such as '{robot}/*.csv' to a regular expression for the end of a path."""
    regex = ""
    for piece in re.split(r"(\{.*?\}|\*\*/|\*)", pattern.lstrip("/")):
        if piece.startswith("{") and piece.endswith("}"):
            regex += f"(?P<{piece[1:-1]}>[^/]+?)"
        elif piece == "**/":
            regex += "(?:[^/]+/)*"
        elif piece == "*":
            regex += "[^/]*"
        else:
            regex += re.escape(piece)
    return f"(?:^|/){regex}$"


NO_MAPPING = SourceMapping()


def find_mapping(source: str, folder: Path) -> SourceMapping:
    """Load the mapping `source`: a file, or the name of a mapping in `folder` or of one that ships with simgate."""
    paths = _mapping_files(SHIPPED_MAPPINGS) | _mapping_files(folder)
    if source not in paths and not Path(source).is_file():
        raise InputError(f"There is no mapping '{source}', as a file or by name. {suggest(source, paths)}")
    return documents.load(paths.get(source, Path(source)), SourceMapping)


class MappingRules:
    """The workspace's mappings, each of which claims files by its `files` patterns."""

    def __init__(self, folder: Path) -> None:
        self._mappings = {path: documents.load(path, SourceMapping) for path in _mapping_files(folder).values()}

    def for_file(self, name: str) -> SourceMapping:
        """Return the only mapping that claims a file, or NO_MAPPING. Case does not matter."""
        file = PurePosixPath(name.lower())
        claimants = []
        for path, mapping in self._mappings.items():
            if any(_claims(pattern.lower(), file) for pattern in mapping.files if pattern):
                claimants.append(path)
        if not claimants:
            return NO_MAPPING
        if len(claimants) > 1:
            first, second = claimants[:2]
            raise InputError(f"the mappings {first.name} and {second.name} both claim it. Narrow their `files`.")
        return self._mappings[claimants[0]]


def _mapping_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*")) if path.suffix in (".yaml", ".yml")}


def _claims(pattern: str, file: PurePosixPath) -> bool:
    """Match a pattern against the end of a path. One that ends in /** claims all that lies below such a folder."""
    folder = pattern.removesuffix("/**")
    if folder and pattern.endswith("/**"):
        return any(parent.match(folder) for parent in file.parents)
    return file.match(pattern)
