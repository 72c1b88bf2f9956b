"""Read the Great Expectations suites that a team keeps in its workspace's expectations/ folder.

Only the file's form is checked here, which needs no import of Great Expectations. That includes everything that
would let a suite run code or reach outside: the list of expectations is closed, and a condition is never a string.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ValidationError, field_validator

from simgate.errors import InputError, suggest
from simgate.fleet import gx_process
from simgate.system.hashing import files_in, hash_value
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_FILE_NAME = re.compile(r"(trials|incidents|logs?)([-_./].*)?\.(json|yaml|yml)")

TEXT_EXPECTATIONS = (
    "expect_column_value_lengths_to_be_between",
    "expect_column_value_lengths_to_equal",
    "expect_column_values_to_be_dateutil_parseable",
    "expect_column_values_to_be_json_parseable",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_match_regex_list",
    "expect_column_values_to_match_strftime_format",
    "expect_column_values_to_not_match_regex",
    "expect_column_values_to_not_match_regex_list",
)
NUMBER_EXPECTATIONS = (
    "expect_column_max_to_be_between",
    "expect_column_mean_to_be_between",
    "expect_column_median_to_be_between",
    "expect_column_min_to_be_between",
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_quantile_values_to_be_between",
    "expect_column_stdev_to_be_between",
    "expect_column_sum_to_be_between",
    "expect_column_value_z_scores_to_be_less_than",
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_decreasing",
    "expect_column_values_to_be_increasing",
    "expect_column_values_to_not_be_outliers",
    "expect_multicolumn_sum_to_equal",
)
HEADER_EXPECTATIONS = (
    "expect_table_column_count_to_be_between",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
)
ALLOWED_EXPECTATIONS = (
    *TEXT_EXPECTATIONS,
    *NUMBER_EXPECTATIONS,
    *HEADER_EXPECTATIONS,
    "expect_column_distinct_values_to_be_in_set",
    "expect_column_distinct_values_to_contain_set",
    "expect_column_distinct_values_to_equal_set",
    "expect_column_most_common_value_to_be_in_set",
    "expect_column_pair_values_to_be_equal",
    "expect_column_pair_values_to_be_in_set",
    "expect_column_proportion_of_non_null_values_to_be_between",
    "expect_column_proportion_of_unique_values_to_be_between",
    "expect_column_to_exist",
    "expect_column_unique_value_count_to_be_between",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_be_null",
    "expect_column_values_to_be_unique",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_not_be_null",
    "expect_compound_columns_to_be_unique",
    "expect_multicolumn_values_to_be_equal",
    "expect_select_column_values_to_be_unique_within_record",
    "expect_table_row_count_to_be_between",
    "expect_table_row_count_to_equal",
)
"""Left out are those that run SQL, open another table, fetch a JSON schema's `$ref`, draw with a script, or test the
type of a column, which simgate chooses."""

_IGNORED_ARGUMENTS = ("batch_id", "catch_exceptions", "result_format", "condition_parser")
"""Great Expectations may save these. simgate sets them itself."""
_EXAMPLE_CONDITION = "{type: comparison, column: {name: robot}, operator: '==', parameter: r1}"

_Constant = bool | int | float | str


def _check_condition_column(name: str) -> str:
    if re.search(r"[`#\\\x00-\x1f]", name):  # pandas evaluates the name between backticks.
        raise ValueError("a column in a condition cannot have `, # or \\ in its name.")
    return name


class _ConditionColumn(Document):
    name: Annotated[str, AfterValidator(_check_condition_column)]


class _Condition(Document):
    """A `row_condition` in the structured form that Great Expectations saves."""

    type: Literal["comparison", "nullity", "and", "or"]
    column: _ConditionColumn | None = None
    operator: Literal["==", "!=", "<", "<=", ">", ">=", "IN", "NOT_IN"] | None = None
    parameter: _Constant | list[_Constant] | None = None
    is_null: bool | None = None
    conditions: "list[_Condition] | None" = None


class SuiteExpectation(Document):
    """One entry of a suite's `expectations`."""

    type: str
    kwargs: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    description: str | None = None
    severity: Literal["critical", "warning", "info"] = "critical"
    id: Any = None
    meta: Any = None
    notes: Any = None
    rendered_content: Any = None

    @field_validator("type")
    @classmethod
    def _check_type(cls, name: str) -> str:
        if name not in ALLOWED_EXPECTATIONS:
            raise ValueError(f"simgate does not run '{name}'. {suggest(name, ALLOWED_EXPECTATIONS)}")
        return name

    @field_validator("description", mode="before")
    @classmethod
    def _join_surrogates(cls, text: object) -> object:
        """Join the two escapes in which JSON writes an emoji. The YAML reader leaves them apart."""
        return json.loads(json.dumps(text)) if isinstance(text, str) else text

    @field_validator("kwargs")
    @classmethod
    def _check_arguments(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as plain JSON, in which a YAML date is text."""
        arguments = {}
        for name, value in json.loads(json.dumps(kwargs, default=str)).items():
            if value is None or name in _IGNORED_ARGUMENTS:
                continue
            if '"$PARAMETER"' in json.dumps(value):
                raise KeyProblem([name], "simgate has no suite parameters. Write the value itself.")
            arguments[name] = value
        if "row_condition" in arguments:
            if not isinstance(arguments["row_condition"], dict):
                advice = f"pandas would run this text as code. Write it in the form {_EXAMPLE_CONDITION}."
                raise KeyProblem(["row_condition"], advice)
            _check_condition(arguments["row_condition"])
        return arguments


def _check_condition(condition: dict[str, Any]) -> None:
    try:
        _Condition.model_validate(condition)
    except ValidationError as error:
        keys, message = next(documents.explain(error))
        raise KeyProblem(["row_condition", *keys], message) from error


class SuiteFile(Document):
    """A suite, with the keys that Great Expectations saves."""

    expectations: list[SuiteExpectation]
    name: str | None = None
    id: Any = None
    meta: Any = None
    notes: Any = None


@dataclass(frozen=True)
class CustomExpectation:
    """An expectation from one of the workspace's suites."""

    kind: str
    """The kind of table that it checks: `trials`, `incidents` or `log`."""
    file: str
    number: int
    """Its place in the file, from 1."""
    type: str
    kwargs: dict[str, Any]
    description: str | None
    quarantines: bool
    """False if its severity is `warning` or `info`, so that a failure only leaves a note."""

    @property
    def columns(self) -> list[str]:
        """The columns that it checks."""
        names = [self.kwargs[key] for key in ("column", "column_A", "column_B") if key in self.kwargs]
        if self.type not in HEADER_EXPECTATIONS:
            names += self.kwargs.get("column_list", [])
        return names

    @property
    def conditions(self) -> list[dict[str, Any]]:
        """The single comparisons and null tests of its `row_condition`."""
        condition = self.kwargs.get("row_condition")
        return list(_leaves(condition)) if condition else []

    @property
    def columns_used(self) -> list[str]:
        """The columns that it checks, and those that its condition tests."""
        tested = [condition["column"]["name"] for condition in self.conditions]
        return list(dict.fromkeys(self.columns + tested))

    @property
    def title(self) -> str:
        """Its name in messages."""
        if self.description:
            return f'"{self.description}" in {self.file}'
        if self.columns:
            return f"{self.type} on {', '.join(self.columns)} in {self.file}"
        return f"{self.type} in {self.file}"


@dataclass(frozen=True)
class Suites:
    """All of a workspace's custom expectations."""

    expectations: tuple[CustomExpectation, ...] = ()

    @property
    def sha256(self) -> str:
        """A hash that changes whenever an expectation does."""
        return hash_value([vars(expectation) for expectation in self.expectations])

    def for_kind(self, kind: str) -> list[CustomExpectation]:
        """Return the expectations for one kind of table."""
        return [expectation for expectation in self.expectations if expectation.kind == kind]


NO_SUITES = Suites()


def load_suites(workspace: WorkspaceFolder) -> Suites:
    """Read the workspace's suites. Raise InputError, with the file and the cause, if one is not valid."""
    folder = workspace.expectations
    if not folder.is_dir():
        return NO_SUITES
    expectations = []
    for path in files_in(folder):
        if not path.name.startswith(".") and not path.name.endswith((".md", "~")):
            expectations += _read_suite(path, folder)
    suites = Suites(tuple(expectations))
    if expectations:
        _check_with_great_expectations(suites, marker=workspace.state / "valid-suites")
    return suites


def _read_suite(path: Path, folder: Path) -> list[CustomExpectation]:
    name = path.relative_to(folder).as_posix()
    match = _FILE_NAME.fullmatch(name.lower())
    if not match:
        raise InputError(
            f"{path} would never run. A suite's name starts with trials, incidents or log, and ends in .json or "
            ".yaml, as in trials.yaml or trials-cell-2.json."
        )
    kind = "log" if match[1] == "logs" else match[1]
    return [
        CustomExpectation(
            kind=kind,
            file=f"expectations/{name}",
            number=number,
            type=entry.type,
            kwargs=entry.kwargs,
            description=entry.description,
            quarantines=entry.severity == "critical",
        )
        for number, entry in enumerate(documents.load(path, SuiteFile).expectations, start=1)
    ]


def _check_with_great_expectations(suites: Suites, marker: Path) -> None:
    """Have Great Expectations check the arguments. That takes seconds, so `marker` remembers suites that passed."""
    sha256 = suites.sha256.encode()
    if marker.is_file() and marker.read_bytes() == sha256:
        return
    for expectation in suites.expectations:
        problem = gx_process.request("find_problem", type_name=expectation.type, kwargs=expectation.kwargs)
        if problem:
            raise InputError(f"{expectation.file}: expectation {expectation.number}, {expectation.type}: {problem}.")
    write_atomic(marker, sha256)


def _leaves(condition: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if condition["type"] in ("and", "or"):
        for part in condition["conditions"]:
            yield from _leaves(part)
    else:
        yield condition
