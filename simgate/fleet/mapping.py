"""A mapping says what a file holds and what its columns and words mean, where an ordinary reading would not do."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import BeforeValidator, ValidationError, model_validator

from simgate import documents
from simgate.documents import Document, KeyProblem
from simgate.errors import InputError, suggest
from simgate.fleet.fields import ALL_FIELDS, FIELDS, Kind
from simgate.fleet.tables.cells import UNITS, word_key
from simgate.fleet.tables.dates import DateOrder
from simgate.hashing import hash_value

SHIPPED = Path(__file__).parent / "mappings"


def _as_text(found: Any) -> Any:
    """YAML reads true, 1 and 2025-03-14 as other types, and here they stand for cells."""
    return found if found is None or isinstance(found, dict | list) else str(found)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(lambda found: found if isinstance(found, list | tuple) else [found])
]


class SourceMapping(Document):
    format: Literal[1] = 1
    kind: Kind | None = None
    files: Texts = ()
    sheet: str | None = None
    columns: dict[str, Texts] = {}  # noqa: RUF012 (pydantic copies defaults)
    constants: dict[str, Text] = {}  # noqa: RUF012
    words: dict[str, dict[Text, Text]] = {}  # noqa: RUF012
    units: dict[str, str] = {}  # noqa: RUF012
    flags: dict[Text, Text] = {}  # noqa: RUF012
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _names_known_things(self) -> "SourceMapping":
        fields = FIELDS[self.kind] if self.kind else ALL_FIELDS
        for section in ("columns", "constants", "words", "units"):
            for name in getattr(self, section):
                if name not in fields:
                    raise KeyProblem([section, name], f"unknown field. {suggest(name, fields)}")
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
        return hash_value(self.model_dump(exclude={"files"}, exclude_defaults=True))

    def overridden(self, kind: str | None, assignments: Sequence[str]) -> "SourceMapping":
        """With `--as` and each `--set NAME=VALUE` applied."""
        changed: dict[str, Any] = self.model_dump(exclude_defaults=True) | ({"kind": kind} if kind else {})
        for assignment in assignments:
            name, _, value = assignment.partition("=")
            if not value:
                raise InputError(f"--set takes NAME=VALUE, as in checkpoint=v2. Found '{assignment}'.")
            if name in ("sheet", "timezone", "date_order", "decimal"):
                changed[name] = value
            else:
                changed["constants"] = changed.get("constants", {}) | {name: value}
        try:
            return SourceMapping.model_validate(changed)
        except ValidationError as invalid:
            keys, message = next(documents.explain(invalid))
            raise InputError(f"{'--as' if keys[-1] == 'kind' else f'--set {keys[-1]}'}: {message}") from invalid


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*")) if path.suffix in (".yaml", ".yml")}


def find_mapping(source: str, folder: Path) -> SourceMapping:
    """`source` is a file, or the name of a mapping in `folder` or of one that ships with simgate."""
    named = _files(SHIPPED) | _files(folder)
    if source not in named and not Path(source).is_file():
        raise InputError(f"There is no mapping '{source}', as a file or by name. {suggest(source, named)}")
    return documents.load(named.get(source, Path(source)), SourceMapping)


class MappingRules:
    """The workspace's mappings, each of which claims files by its `files` patterns."""

    def __init__(self, folder: Path) -> None:
        self._mappings = {path: documents.load(path, SourceMapping) for path in _files(folder).values()}

    def for_file(self, name: str) -> SourceMapping:
        path = PurePosixPath(name.lower())
        claims = [
            file for file, found in self._mappings.items() if any(path.match(p.lower()) for p in found.files if p)
        ]
        if len(claims) > 1:
            raise InputError(f"the mappings {claims[0].name} and {claims[1].name} both claim it. Narrow their `files`.")
        return self._mappings[claims[0]] if claims else SourceMapping()
