"""The objects that the methods of a `Workspace` return."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from simgate.commands.output import CommandOutput

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")


class Result(Mapping[str, Any]):
    """A command's result, as a read-only mapping with the keys and values that it prints with `--json`."""

    text: str
    """The text that the command prints without `--json`, with no colour codes."""
    exit_status: int
    """The status that the command exits with: 0 when done, and 10 for a weakened suite or a failed verification."""

    def __init__(self, answer: CommandOutput) -> None:
        # The round trip gives exactly what a reader of the JSON gets, such as lists in place of tuples.
        self._document: dict[str, Any] = json.loads(json.dumps(answer.document))
        self.text = _COLOUR_CODES.sub("", "\n".join(answer.lines)).strip("\n")
        self.exit_status = answer.exit_status

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class CheckResult:
    """The result of one of the gate's checks."""

    name: str
    """The check's name, such as `success/nominal`."""
    status: Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
    """How the check came out. `hold` and `insufficient` keep the verdict from being `ship`."""
    reason: str
    """The evidence for the status, in words."""


class DecisionResult(Result):
    """A recorded decision, as `Workspace.run` returns it.

    Its `exit_status` is 0 for `ship`, 10 for `hold`, 11 for `insufficient` and 12 for a `ship` that is a demonstration.
    """

    @property
    def id(self) -> str:
        """The decision's id, which `approve` and the `audit_` methods take."""
        return str(self["decision"])

    @property
    def verdict(self) -> str:
        """The verdict: `ship`, `hold` or `insufficient`.

        A verdict that rests on synthetic trials ends in ` (demonstration)`, so `verdict == "ship"` is true only of a
        real one.
        """
        if self["demonstration"]:
            return f"{self['verdict']} (demonstration)"
        return str(self["verdict"])

    @property
    def checks(self) -> list[CheckResult]:
        """The gate's checks, the most serious first. `decision["checks"]` has their figures too."""
        return [CheckResult(check["name"], check["status"], check["reason"]) for check in self["checks"]]

    @property
    def report(self) -> Path:
        """The path of the decision's HTML report."""
        return Path(self["report"])
