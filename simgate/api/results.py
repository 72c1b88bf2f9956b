"""What the methods of a workspace return."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from simgate.commands.output import CommandOutput

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")


class Result(Mapping[str, Any]):
    """What the command prints with `--json`, as a mapping."""

    def __init__(self, answer: CommandOutput) -> None:
        self._document: dict[str, Any] = json.loads(json.dumps(answer.document))
        self.text = _COLOUR_CODES.sub("", "\n".join(answer.lines)).strip("\n")
        """What the command prints without `--json`."""
        self.exit_status = answer.exit_status
        """The command's. It is 10 for a weakened suite or a failed verification."""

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
    name: str
    status: Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
    reason: str


class DecisionResult(Result):
    """A recorded decision."""

    @property
    def id(self) -> str:
        return str(self["decision"])

    @property
    def verdict(self) -> str:
        """`ship`, `hold` or `insufficient`. One that rests on synthetic trials has ` (demonstration)` after it."""
        return f"{self['verdict']} (demonstration)" if self["demonstration"] else str(self["verdict"])

    @property
    def checks(self) -> list[CheckResult]:
        """The gravest first. `decision["checks"]` has their figures too."""
        return [CheckResult(check["name"], check["status"], check["reason"]) for check in self["checks"]]

    @property
    def report(self) -> Path:
        return Path(self["report"])
