"""Time `simgate dataset export` against `simgate rollout`, and measure its peak memory at ten times the episodes.

Usage: python benchmarks/export.py [EPISODES]

Both are whole commands, in which the example's candidate runs its twelve scenarios. The export has its defaults, so
its time includes the pilot, the statistics and DVC. The peak is that of the command and all its workers together.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
from harness import SIMGATE, scratch_workspace

from simgate.workspace.folder import WorkspaceFolder

SCENARIOS = 12
POLL_INTERVAL_S = 0.2


@dataclass(frozen=True)
class Measurement:
    """The speed, the peak memory and the JSON output of one command."""

    episodes_per_s: float
    peak_mb: float
    output: Any


def measure(workspace: WorkspaceFolder, *arguments: str) -> Measurement:
    """Run a simgate command, and poll the memory of its processes until it ends."""
    peak_bytes = 0
    with (workspace.state / "answer.json").open("w+b") as stdout:
        started = time.perf_counter()
        command = [str(SIMGATE), *arguments, "--json"]
        process = psutil.Popen(command, cwd=workspace.root, stdout=stdout, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):  # A process may end while it is being read.
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
            time.sleep(POLL_INTERVAL_S)
        stdout.seek(0)
        output = json.load(stdout)
    assert not process.returncode, output
    elapsed_s = time.perf_counter() - started
    return Measurement(output["episodes"] / elapsed_s, peak_bytes / 1e6, output)


def main(episodes: int) -> None:
    """Compare the two commands at that count of episodes, and at ten times as many."""
    peaks_mb = []
    with scratch_workspace() as workspace:
        for count in (episodes, 10 * episodes):
            rollout = measure(workspace, "rollout", "--no-cache", "--episodes", str(count // SCENARIOS))
            export = measure(workspace, "dataset", "export", "--checkpoint", "robust", "--episodes", str(count))
            peaks_mb.append(export.peak_mb)
            frames = export.output["frames"]
            speed_ratio = export.episodes_per_s / rollout.episodes_per_s
            print(
                f"{count:,} episodes, {frames:,} frames: the export {export.episodes_per_s:.0f} episodes/s, "
                f"the rollout {rollout.episodes_per_s:.0f}: {speed_ratio:.0%}. "
                f"The export's peak is {export.peak_mb:,.0f} MB.",
                flush=True,
            )
    growth = peaks_mb[1] / peaks_mb[0]
    print(f"Ten times the episodes take {growth:.2f} times the memory.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2400)
