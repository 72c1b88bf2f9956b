"""A team with a CartPole workspace that ships, from which to try for a wrong `ship`. Its trials are invented."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from tests.support.decisions import night
from tests.support.workspaces import UNILLUSTRATED, make_workspace, set_params, write_files

TASK = {
    "kind": "gymnasium",
    "id": "CartPole-v1",
    "time_limit_s": 2,
    "observations": {"state": 4},
    "success": "alive",
    "violation": "terminated",
}
BALANCE = "def act(seen):\n    return int(seen['state'] @ [0.1, 0.5, 8, 2] > 0)\n"
LATE = {"id": "late", "task": "pole", "faults": {"command_latency": {"seconds": 0.2}}}
"""A scenario that holds the checkpoint `balance`."""
TODAY = datetime.now(UTC).date()


def policy_files(name, source=BALANCE, task="pole", observations="state", entry="act"):
    """Return the files of a checkpoint whose policy is the Python code `source`."""
    manifest = {"task": task, "kind": "python", "entry": f"policy.py:{entry}", "observations": [observations]}
    return {f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest}


def rows(successes, failures=0, first=0, **columns):
    """Return trials of which no two in 60 share a robot and a day.

    A column's value may be a function of the row's number. None leaves the column out.
    """
    table = []
    for number in range(first, first + successes + failures):
        row = {
            "trial": f"t{number}",
            "date": TODAY - timedelta(days=1 + number % 12),
            "robot": f"r{number % 5}",
            "checkpoint": "balance",
            "success": int(number - first < successes),
        }
        row |= {name: value(number) if callable(value) else value for name, value in columns.items()}
        table.append({name: value for name, value in row.items() if value is not None})
    return table


def as_csv(table):
    """Return a list of rows as CSV, with every column that any row has."""
    headers = list(dict.fromkeys(name for row in table for name in row))
    lines = [headers]
    for row in table:
        lines.append([str(row.get(name, "")) for name in headers])
    return "".join(",".join(cells) + "\n" for cells in lines)


@dataclass
class Team:
    """A workspace and the things that its team does to it. `simgate` is the fixture of that name."""

    root: Path
    simgate: Any = None

    def write(self, files):
        """Write files as `write_files` does, and a list of rows as CSV."""
        for name, content in files.items():
            write_files(self.root, {name: as_csv(content) if isinstance(content, list) else content})

    def ingest(self, name, table, *flags):
        """Write a file and run `simgate ingest` on it."""
        self.write({name: table})
        return self.simgate("ingest", name, *flags)

    def set(self, **changes):
        """Edit params.yaml, as `set_params` does."""
        set_params(self.root, **changes)

    def run(self, candidate="balance"):
        """Gate the candidate, and return the decision."""
        return night(self.root, candidate).decision

    def waive_all(self, decision):
        """Waive each check that stands in the way of `ship`."""
        changes = [check.waiver for check in decision.checks if check.status in ("hold", "insufficient")]
        assert self.simgate("waive", *changes, "--by", "Safety", "--reason", "It is out of scope.").status == 0

    def copied(self, folder, simgate):
        """Return a team that works in a copy of the workspace."""
        return Team(shutil.copytree(self.root, folder), simgate)


def untried_pole(folder):
    """Make a team whose workspace lacks only trials, and has its episodes in the store."""
    team = Team(make_workspace(folder / "team").root)
    nominal = {"id": "nominal", "task": "pole", "mirrors": "nominal"}
    team.write({"tasks/pole.yaml": TASK, "scenarios/nominal.yaml": nominal, **policy_files("balance")})
    team.set(gate__probes__episodes=0, suite__correlation_episodes=4, **UNILLUSTRATED)
    assert blocking(team.run()) == {"trials": "insufficient"}
    return team


def blocking(decision):
    """Return, for each kind of check that stands in the way of `ship`, its gravest status."""
    return {check.kind: check.status for check in reversed(decision.checks) if check.status in ("hold", "insufficient")}


def reason(decision, kind):
    """Return the reason of the first check of this kind."""
    return next(check.reason for check in decision.checks if check.kind == kind)
