"""A mapping says what a file holds and what its columns and words mean, where an ordinary reading would not do."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import BeforeValidator, ValidationError, model_validator

from simgate.errors import InputError, suggest
from simgate.fleet.detectors.catalogue import Detectors
from simgate.fleet.fields import ALL_FIELDS, FIELDS, Kind
from simgate.fleet.logs.recording import SignalRole
from simgate.fleet.scores import Named
from simgate.fleet.tables.cells import UNITS, word_key
from simgate.fleet.tables.dates import DateOrder
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem, as_list
from simgate.workspace.settings import Measure

SHIPPED = Path(__file__).parent / "mappings"
LOG_LABELS = ("robot", "task", "checkpoint", "origin", "start")
"""What a log's metadata may say."""


def _as_text(found: Any) -> Any:
    """YAML reads true, 1 and 2025-03-14 as other types, and here they stand for cells."""
    return found if found is None or isinstance(found, dict | list) else str(found)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _patterns(found: Any) -> Any:
    items = found.values() if isinstance(found, dict) else found if isinstance(found, list | tuple) else [found]
    if not all(isinstance(item, str) and item.strip("/") for item in items):
        raise ValueError(f"found {found!r:.60}. Write a pattern such as 'target_*', a list of them, or JOINT: COLUMN.")
    return {str(joint): column for joint, column in found.items()} if isinstance(found, dict) else list(items)


def _flag(found: Any) -> Any:
    if not all(
        isinstance(kind, str) and slug(kind) for kind in (found.values() if isinstance(found, dict) else [found])
    ):
        raise ValueError(f"found {found!r:.60}. Write a type of incident, or CODE: TYPE for each code.")
    return {str(code): kind for code, kind in found.items()} if isinstance(found, dict) else found


class SourceMapping(Document):
    format: Literal[1] = 1
    kind: Kind | None = None
    files: Texts = ()
    sheet: str | None = None
    columns: dict[str, Texts] = {}  # noqa: RUF012 (pydantic copies defaults)
    constants: dict[str, Text] = {}  # noqa: RUF012
    words: dict[str, dict[Text, Text]] = {}  # noqa: RUF012
    units: dict[str, str] = {}  # noqa: RUF012
    scores: dict[Measure, Named] | None = None
    codes: dict[Text, Text] = {}  # noqa: RUF012
    path: str | None = None
    deployments: str | None = None
    signals: dict[SignalRole, Annotated[Any, BeforeValidator(_patterns)]] | None = None
    joints: Texts = ()
    angles: Literal["rad", "deg"] = "rad"
    flags: dict[Text, Annotated[Any, BeforeValidator(_flag)]] = {}  # noqa: RUF012
    metadata: dict[str, Text] = {}  # noqa: RUF012
    definitions: dict[str, str] = {}  # noqa: RUF012
    detectors: Detectors = Detectors()
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _names_known_things(self) -> "SourceMapping":
        fields = FIELDS[self.kind] if self.kind else ALL_FIELDS
        for section in ("columns", "constants", "words", "units", "metadata"):
            for name in getattr(self, section):
                if name not in (known_fields := LOG_LABELS if section == "metadata" else fields):
                    raise KeyProblem([section, name], f"unknown field. {suggest(name, known_fields)}")
        for name in (names := re.findall(r"\{(.*?)\}", self.path or "")):
            if name not in fields or names.count(name) > 1:
                raise KeyProblem(["path"], f"{{{name}}} is no field, or is there twice. {suggest(name, fields)}")
        for name, headers in self.columns.items():
            if len(headers) > {"number": 100, "time": 2}.get(fields[name].form, 1):
                raise KeyProblem(
                    ["columns", name], "too many columns. Only a measure, or a date and a time, take several."
                )
        for name, unit in self.units.items():
            if unit not in (known := UNITS[fields[name].unit]):
                raise KeyProblem(["units", name], f"unknown unit '{unit}'. {suggest(unit, known)}")
        for name, words in self.words.items():
            for word, meaning in words.items():
                if fields[name].form in ("word", "outcome") and word_key(meaning) not in fields[name].words:
                    choices = set(fields[name].words.values())
                    raise KeyProblem(["words", name, word], f"'{meaning}' is no {name}. {suggest(meaning, choices)}")
        if self.timezone != "UTC" and self.timezone not in (zones := available_timezones()):
            hint = suggest(self.timezone, zones)
            raise KeyProblem(
                ["timezone"], f"unknown time zone. {hint if len(hint) < 80 else 'Write it as Europe/Paris.'}"
            )
        return self

    @property
    def sha256(self) -> str:
        return hash_value(self.model_dump(mode="json", exclude={"files"}, exclude_defaults=True))

    def words_of(self, name: str) -> dict[str, str]:
        """What its own words for a field mean, by word key."""
        return {word_key(word): meaning for word, meaning in self.words.get(name, {}).items()}

    def latency_scale(self, name: str) -> float:
        """Seconds for each unit of a latency signal, from `units` or from the end of its name."""
        return UNITS["s"].get(self.units.get("latency_s") or slug(name).rpartition("-")[2], 1.0)

    def with_path(self, name: str) -> "SourceMapping":
        """With what a file's path says as constants: by `path`, or in folders such as robot=r7."""
        found = dict(re.findall(r"(?:^|/)(robot|task|checkpoint)=([^/]+)(?=/)", name))
        if self.path:
            pieces = re.split(r"(\{.*?\}|\*\*/|\*)", self.path.lstrip("/"))
            wild = {"**/": "(?:[^/]+/)*", "*": "[^/]*"}
            regex = (
                f"(?P<{p[1:-1]}>[^/]+?)" if p.startswith("{") and p.endswith("}") else wild.get(p, re.escape(p))
                for p in pieces
            )
            if not (match := re.search(f"(?:^|/){''.join(regex)}$", name, re.IGNORECASE)):
                raise InputError(f"its path does not end as its mapping says, in {self.path}.")
            found |= match.groupdict()
        return self.model_copy(update={"constants": found | self.constants}) if found else self

    def overridden(self, kind: str | None, assignments: Sequence[str]) -> "SourceMapping":
        """With `--as` and each `--set NAME=VALUE` applied."""
        if not kind and not assignments:
            return self
        changed: dict[str, Any] = self.model_dump(exclude_defaults=True) | ({"kind": kind} if kind else {})
        for assignment in assignments:
            name, _, value = assignment.partition("=")
            if not value:
                raise InputError(f"--set takes NAME=VALUE, as in checkpoint=v2. Found '{assignment}'.")
            if name in ("sheet", "timezone", "date_order", "decimal", "path", "deployments", "angles"):
                changed[name] = value
            else:
                changed["constants"] = changed.get("constants", {}) | {name: value}
        try:
            return SourceMapping.model_validate(changed)
        except ValidationError as invalid:
            keys, message = next(documents.explain(invalid))
            raise InputError(f"{'--as' if keys[-1] == 'kind' else f'--set {keys[-1]}'}: {message}") from invalid


NO_MAPPING = SourceMapping()


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*")) if path.suffix in (".yaml", ".yml")}


def find_mapping(source: str, folder: Path) -> SourceMapping:
    """`source` is a file, or the name of a mapping in `folder` or of one that ships with simgate."""
    named = _files(SHIPPED) | _files(folder)
    if source not in named and not Path(source).is_file():
        raise InputError(f"There is no mapping '{source}', as a file or by name. {suggest(source, named)}")
    return documents.load(named.get(source, Path(source)), SourceMapping)


def _claims(pattern: str, path: PurePosixPath) -> bool:
    """A pattern is matched from the right. One that ends in /** claims all that lies below such a folder."""
    if folder := pattern.removesuffix("/**") if pattern.endswith("/**") else "":
        return any(parent.match(folder) for parent in path.parents)
    return path.match(pattern)


class MappingRules:
    """The workspace's mappings, each of which claims files by its `files` patterns."""

    def __init__(self, folder: Path) -> None:
        self._mappings = {path: documents.load(path, SourceMapping) for path in _files(folder).values()}

    def for_file(self, name: str) -> SourceMapping:
        path = PurePosixPath(name.lower())
        claims = [
            file for file, found in self._mappings.items() if any(_claims(p.lower(), path) for p in found.files if p)
        ]
        if len(claims) > 1:
            raise InputError(f"the mappings {claims[0].name} and {claims[1].name} both claim it. Narrow their `files`.")
        return self._mappings[claims[0]] if claims else NO_MAPPING
