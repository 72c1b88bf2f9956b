"""Time and memory of `simgate ingest`, on long logs and on a full inbox.

Usage: python benchmarks/ingest.py [rows|inbox]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
from example import SIMGATE, scratch_workspace
from made_logs import FAULTS, Arm, make_log

FILES = 10_000


def ingest(root: Path, path: str | Path) -> tuple[float, float, dict[str, dict[str, int]]]:
    """Seconds, peak memory in GB, and the answer."""
    started = time.perf_counter()
    with subprocess.Popen(
        [SIMGATE, "ingest", path, "--json"], cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        answer = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(answer.decode()[:2000])
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, json.loads(answer)


def write_log(path: Path, millions: int) -> None:
    """24 columns at 100 Hz, with eight faults in each million rows."""
    parts = (
        make_log(Arm(), 10_001, seed, FAULTS[:-1])
        .table.head(1_000_000)
        .with_columns(pl.col("timestamp") + 10_020 * seed)
        for seed in range(millions)
    )
    if path.suffix == ".parquet":
        pl.concat(parts).write_parquet(path)
        return
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            part.write_csv(file, include_header=not number)


def rows() -> None:
    for suffix in ("csv", "parquet"):
        first_s = 0.0
        for millions in (1, 10):
            with scratch_workspace(empty=True) as workspace:
                log = workspace.root / f"log.{suffix}"
                # In a process of its own, since a child's peak memory counts from its parent's.
                subprocess.run([sys.executable, __file__, "write", log, str(millions)], check=True)
                seconds, gigabytes, answer = ingest(workspace.root, log)
                first_s = first_s or seconds
                print(
                    f"{suffix:<8} {answer['rows']['taken']:>10,} rows: {seconds:5.1f} s "
                    f"({seconds / first_s:.1f} times), {gigabytes:.2f} GB, {answer['incidents']['total']} incidents"
                )


def inbox() -> None:
    def report(number: int) -> None:
        folder = Path(workspace.inbox) / f"day-{number // 100}"
        folder.mkdir(exist_ok=True)
        text = f"incident_id,date,robot,description\nR-{number},2025-03-14,cell-{number % 20},Dropped part {number}\n"
        (folder / f"{number}.csv").write_text(text)

    with scratch_workspace(empty=True) as workspace:
        for number in range(FILES):
            report(number)
        all_s, _, _ = ingest(workspace.root, "inbox")
        report(FILES)
        one_s, _, answer = ingest(workspace.root, "inbox")
    print(f"{FILES:,} new files: {all_s:.0f} s")
    print(f"{answer['incidents']['new']} new among them: {one_s:.1f} s, or {one_s / all_s:.1%} of that")


if __name__ == "__main__":
    if sys.argv[1:2] == ["write"]:
        write_log(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        for part in (rows, inbox):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
