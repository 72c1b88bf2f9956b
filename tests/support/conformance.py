"""Read and write the table of faults by engine in docs/faults.md.

Usage: python -m tests.support.conformance [isaaclab]

That runs `simgate.conformance` on MuJoCo and Gymnasium, or on Isaac Lab, and writes those columns of the table.
"""

import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from simgate.conformance.rig import BENCH_KINDS, Rig
from simgate.faults.catalogue import FAULTS
from tests.support.paths import PROJECT

PAGE = PROJECT / "docs" / "faults.md"
COLUMNS = [bench.title for bench in BENCH_KINDS]
_TABLE = re.compile(r"(?m)^\| Fault \| MuJoCo class .*\n(?:\|.*\n)*")


def documented():
    """Return the faults that the page gives each column."""
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in _TABLE.search(PAGE.read_text())[0].splitlines()
    ]
    return {
        column: {name for row in rows[2:] if row[place] for name in re.findall(r"`(\w+)`", row[0])}
        for place, column in enumerate(COLUMNS, 1)
    }


def write_table(by_column):
    """Write the faults of each column into the page's table."""
    rows = defaultdict(list)
    for fault in FAULTS:
        rows[tuple("yes" if fault in by_column[column] else "" for column in COLUMNS)].append(f"`{fault}`")
    lines = [f"| Fault | {' | '.join(COLUMNS)} |", "|---" * (1 + len(COLUMNS)) + "|"]
    lines += [f"| {', '.join(rows[marks])} | {' | '.join(marks)} |" for marks in sorted(rows, reverse=True)]
    PAGE.write_text(_TABLE.sub("\n".join(lines) + "\n", PAGE.read_text()))


if __name__ == "__main__":
    table = documented()
    for bench in BENCH_KINDS:
        if (bench.engine == "isaaclab") == (sys.argv[1:] == ["isaaclab"]):
            with tempfile.TemporaryDirectory() as folder:
                rig = Rig(Path(folder), bench)
                for fault in rig.offered_faults:
                    problem = rig.problem_with(fault)
                    if problem:
                        sys.exit(f"{bench.title}: {fault}: {problem}")
                table[bench.title] = set(rig.offered_faults)
    write_table(table)
