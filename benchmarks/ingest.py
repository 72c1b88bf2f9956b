"""Measure the time and memory of `simgate ingest`, on long logs and on a full inbox.

Usage: python benchmarks/ingest.py [rows|inbox]
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from harness import SIMGATE, scratch_workspace
from synthetic_logs import FAULTS, Arm, make_log

FILES = 10_000
FAULTS_BUT_DRIFT = FAULTS[:-1]


@dataclass(frozen=True)
class Measurement:
    """The time, the peak memory and the JSON output of one `simgate ingest`."""

    wall_s: float
    peak_gb: float
    output: dict[str, dict[str, int]]


def measure_ingest(root: Path, path: str | Path) -> Measurement:
    """Ingest a file or a folder into the workspace at `root`."""
    started = time.perf_counter()
    command: list[str | Path] = [SIMGATE, "ingest", path, "--json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(stdout.decode()[:2000])
    wall_s = time.perf_counter() - started
    return Measurement(wall_s, peak_gb=usage.ru_maxrss * 1024 / 1e9, output=json.loads(stdout))


def write_log(path: Path, million_rows: int) -> None:
    """Write a CSV or Parquet log of 24 columns at 100 Hz, with eight faults in each million rows."""
    parts = (_million_rows(index) for index in range(million_rows))
    if path.suffix == ".parquet":
        pl.concat(parts).write_parquet(path)
        return
    with path.open("wb") as file:
        for index, part in enumerate(parts):
            part.write_csv(file, include_header=index == 0)


def _million_rows(index: int) -> pl.DataFrame:
    """Make one part of a long log. Each part starts after the one before has ended."""
    table = make_log(Arm(), seconds=10_001, seed=index, faults=FAULTS_BUT_DRIFT).table
    return table.head(1_000_000).with_columns(pl.col("timestamp") + 10_020 * index)


def measure_long_logs() -> None:
    """Ingest a log of one million rows and one of ten million, in each format."""
    for suffix in ("csv", "parquet"):
        times_s = []
        for million_rows in (1, 10):
            with scratch_workspace(empty=True) as workspace:
                log = workspace.root / f"log.{suffix}"
                # Another process writes the log, since a child's peak memory counts from its parent's.
                subprocess.run([sys.executable, __file__, "write", log, str(million_rows)], check=True)
                run = measure_ingest(workspace.root, log)
            times_s.append(run.wall_s)
            growth = run.wall_s / times_s[0]
            rows = run.output["rows"]["taken"]
            incidents = run.output["incidents"]["total"]
            print(
                f"{suffix:<8} {rows:>10,} rows: {run.wall_s:5.1f} s "
                f"({growth:.1f} times), {run.peak_gb:.2f} GB, {incidents} incidents"
            )


def measure_full_inbox() -> None:
    """Ingest an inbox of many small reports, and then the same inbox with one more."""
    with scratch_workspace(empty=True) as workspace:
        inbox = Path(workspace.inbox)
        for number in range(FILES):
            _write_report(inbox, number)
        all_new = measure_ingest(workspace.root, "inbox")
        _write_report(inbox, FILES)
        one_new = measure_ingest(workspace.root, "inbox")
    new_incidents = one_new.output["incidents"]["new"]
    share = one_new.wall_s / all_new.wall_s
    print(f"{FILES:,} new files: {all_new.wall_s:.0f} s")
    print(f"{new_incidents} new among them: {one_new.wall_s:.1f} s, or {share:.1%} of that")


def _write_report(inbox: Path, number: int) -> None:
    folder = inbox / f"day-{number // 100}"
    folder.mkdir(exist_ok=True)
    text = f"incident_id,date,robot,description\nR-{number},2025-03-14,cell-{number % 20},Dropped part {number}\n"
    (folder / f"{number}.csv").write_text(text)


def main(arguments: list[str]) -> None:
    """Run the named parts, or both. `write PATH MILLIONS` is how this script calls itself to write a log."""
    if arguments[:1] == ["write"]:
        write_log(Path(arguments[1]), int(arguments[2]))
        return
    if not arguments or "rows" in arguments:
        measure_long_logs()
    if not arguments or "inbox" in arguments:
        measure_full_inbox()


if __name__ == "__main__":
    main(sys.argv[1:])
