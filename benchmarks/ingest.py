"""Measure the time and memory of `simgate ingest`, on long logs and on a full inbox.

Usage: python benchmarks/ingest.py [rows] [inbox] [mixed]

The inboxes are also given to the first release. The script fails unless the full inbox takes a quarter of its time.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from harness import SIMGATE, run_timed, scratch_workspace
from start_up import PROJECT, unpack_first_release, using_code_of
from synthetic_logs import FAULTS, Arm, make_log

FILES = 10_000
MIXED_FILES = 1_000
MAX_SHARE_OF_RELEASE = 0.25
SITE_HABITS = ((",", "%Y-%m-%d %H:%M:%S", "."), (";", "%d.%m.%Y %H:%M", ","), (",", "%m/%d/%Y %H:%M", "."))
"""The separator, the format of times and the decimal mark that each site uses."""
FAULTS_BUT_DRIFT = FAULTS[:-1]


@dataclass(frozen=True)
class Measurement:
    """The time, the peak memory and the JSON output of one `simgate ingest`."""

    wall_s: float
    cpu_s: float
    """It includes the process that runs Great Expectations."""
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
    if status and b'"quarantine": [{' not in stdout:  # Rows in quarantine set the status too.
        raise SystemExit(stdout.decode()[:2000])
    wall_s = time.perf_counter() - started
    return Measurement(
        wall_s, usage.ru_utime + usage.ru_stime, peak_gb=usage.ru_maxrss * 1024 / 1e9, output=json.loads(stdout)
    )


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
    """Ingest an inbox of many one-row reports, and exit with an error if that misses the target."""
    share = compare_with_release(f"{FILES:,} one-row reports", _write_report, FILES)
    if share > MAX_SHARE_OF_RELEASE:
        raise SystemExit(f"The target is {MAX_SHARE_OF_RELEASE:.0%} of the first release's time.")


def compare_with_release(title: str, write_sheet: Callable[[Path, int], None], files: int) -> float:
    """Give the same inbox to the first release and to this checkout. Return the worse ratio, of CPU or wall time."""
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        scratch = Path(folder)
        unpack_first_release(scratch / "release")
        with using_code_of(scratch / "release"):
            old = _ingest_new_inbox(scratch / "old", write_sheet, files)
        with using_code_of(PROJECT):
            new = _ingest_new_inbox(scratch / "new", write_sheet, files)
            write_sheet(scratch / "new" / "inbox", files)
            one_more = measure_ingest(scratch / "new", "inbox")

    print(f"{title}:")
    for label, run in (("the first release", old), ("this checkout", new), ("again, with one new file", one_more)):
        counts = f"{run.output['incidents']['new']:,} new incidents, {run.output['trials']['new']:,} new trials"
        print(f"  {label:<25}{run.cpu_s:6.1f} CPU-s {run.wall_s:6.1f} s {run.peak_gb:5.2f} GB  {counts}")
    cpu_share = new.cpu_s / old.cpu_s
    wall_share = new.wall_s / old.wall_s
    print(f"  {cpu_share:.1%} of the first release's CPU time, and {wall_share:.1%} of its wall time", flush=True)
    return max(cpu_share, wall_share)


def _ingest_new_inbox(root: Path, write_sheet: Callable[[Path, int], None], files: int) -> Measurement:
    run_timed(SIMGATE, "init", root, "--empty")
    for number in range(files):
        write_sheet(root / "inbox", number)
    return measure_ingest(root, "inbox")


def _write_report(inbox: Path, number: int) -> None:
    folder = inbox / f"day-{number // 100}"
    folder.mkdir(exist_ok=True)
    text = f"incident_id,date,robot,description\nR-{number},2025-03-14,cell-{number % 20},Dropped part {number}\n"
    (folder / f"{number}.csv").write_text(text)


def _write_mixed_sheet(inbox: Path, number: int) -> None:
    """Write up to five trials or incidents, as one of three sites does. One sheet in fifty has a bad row."""
    rng = random.Random(number)
    separator, time_format, decimal_mark = rng.choice(SITE_HABITS)
    is_of_trials = rng.random() < 0.5
    has_shift = rng.random() < 0.3
    start = datetime(2025, 1 + number % 12, 13, tzinfo=UTC) + timedelta(minutes=60 * (number // 12))
    rows = []
    for index in range(rng.randint(1, 5)):
        row = {"time": (start + timedelta(minutes=index)).strftime(time_format), "robot": f"cell-{number % 20}"}
        if is_of_trials:
            row |= {"trial_id": f"T-{number}-{index}", "checkpoint": "v1", "success": rng.choice(("yes", "yes", "no"))}
        else:
            payload_kg = f"{rng.uniform(0, 5):.1f}".replace(".", decimal_mark)
            row |= {"incident_id": f"R-{number}-{index}", "description": "Dropped a part", "payload_kg": payload_kg}
        if has_shift:
            row["shift"] = rng.choice(("early", "late"))
        rows.append(row)
    if rng.random() < 0.02:
        rows[-1]["time"] = "someday"
    lines = [separator.join(rows[0]), *(separator.join(row.values()) for row in rows)]
    (inbox / f"{number}.csv").write_text("\n".join(lines) + "\n")


def main(arguments: list[str]) -> None:
    """Run the named parts, or all. `write PATH MILLIONS` is how this script calls itself to write a log."""
    if arguments[:1] == ["write"]:
        write_log(Path(arguments[1]), int(arguments[2]))
        return
    if not arguments or "rows" in arguments:
        measure_long_logs()
    if not arguments or "mixed" in arguments:
        compare_with_release(f"{MIXED_FILES:,} mixed sheets", _write_mixed_sheet, MIXED_FILES)
    if not arguments or "inbox" in arguments:
        measure_full_inbox()


if __name__ == "__main__":
    main(sys.argv[1:])
