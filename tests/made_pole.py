"""A team with a CartPole workspace that ships, from which to try for a wrong `ship`. Its trials are invented."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from made_ledger import night
from support import UNILLUSTRATED, make_workspace, set_params, write_files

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
"""It holds `balance`."""
TODAY = datetime.now(UTC).date()


def policy_files(name, source=BALANCE, task="pole", observations="state", entry="act"):
    manifest = {"task": task, "kind": "python", "entry": f"policy.py:{entry}", "observations": [observations]}
    return {f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest}


def rows(successes, failures=0, first=0, **columns):
    """Trials of which no two in 60 share a robot and a day. A column's value may be a function of the row's number."""
    made = []
    for number in range(first, first + successes + failures):
        row = {
            "trial": f"t{number}",
            "date": TODAY - timedelta(days=1 + number % 12),
            "robot": f"r{number % 5}",
            "checkpoint": "balance",
            "success": int(number - first < successes),
        }
        row |= {name: value(number) if callable(value) else value for name, value in columns.items()}
        made.append({name: value for name, value in row.items() if value is not None})
    return made


def as_csv(table):
    headers = list(dict.fromkeys(name for row in table for name in row))
    lines = [headers, *([str(row.get(name, "")) for name in headers] for row in table)]
    return "".join(",".join(cells) + "\n" for cells in lines)


@dataclass
class Team:
    root: Path
    simgate: Any = None

    def write(self, files):
        """A list is written as CSV."""
        write_files(self.root, {name: as_csv(it) if isinstance(it, list) else it for name, it in files.items()})

    def ingest(self, name, table, *flags):
        self.write({name: table})
        return self.simgate("ingest", name, *flags)

    def set(self, **changes):
        set_params(self.root, **changes)

    def run(self, candidate="balance"):
        return night(self.root, candidate).decision

    def waive_all(self, decision):
        changes = [check.waiver for check in decision.checks if check.status in ("hold", "insufficient")]
        assert self.simgate("waive", *changes, "--by", "Safety", "--reason", "It is out of scope.").status == 0

    def copied(self, folder, simgate):
        return Team(shutil.copytree(self.root, folder), simgate)


def untried_pole(folder):
    """It lacks only its trials, and has its episodes in the store."""
    team = Team(make_workspace(folder / "team").root)
    nominal = {"id": "nominal", "task": "pole", "mirrors": "nominal"}
    team.write({"tasks/pole.yaml": TASK, "scenarios/nominal.yaml": nominal, **policy_files("balance")})
    team.set(gate__probes__episodes=0, suite__correlation_episodes=4, **UNILLUSTRATED)
    assert blocking(team.run()) == {"trials": "insufficient"}
    return team


def blocking(decision):
    """By kind of check: the gravest status of those that stand in the way of `ship`."""
    return {check.kind: check.status for check in reversed(decision.checks) if check.status in ("hold", "insufficient")}


def reason(decision, kind):
    return next(check.reason for check in decision.checks if check.kind == kind)
