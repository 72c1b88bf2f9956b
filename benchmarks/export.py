"""`simgate dataset export` against `simgate rollout`, and its peak memory at ten times the episodes.

Usage: python benchmarks/export.py [EPISODES]

Both are whole commands, in which the example's candidate runs its twelve scenarios. The export has its defaults, so
its time includes the pilot, the statistics and DVC. The peak is that of the command and all its workers together.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil
from example import SIMGATE, scratch_workspace

from simgate.workspace.folder import WorkspaceFolder

SCENARIOS = 12


def measured(workspace: WorkspaceFolder, *arguments: object) -> tuple[float, float, Any]:
    """Episodes a second, the peak in MB, and the answer."""
    with (workspace.state / "answer.json").open("w+b") as answer:
        started, peak = time.perf_counter(), 0
        command = [str(one) for one in (SIMGATE, *arguments, "--json")]
        process = psutil.Popen(command, cwd=workspace.root, stdout=answer, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            time.sleep(0.2)
        answer.seek(0)
        found = json.load(answer)
    assert not process.returncode, found
    return found["episodes"] / (time.perf_counter() - started), peak / 1e6, found


def main(episodes: int) -> None:
    peaks = []
    with scratch_workspace() as workspace:
        for count in (episodes, 10 * episodes):
            rollout, _, _ = measured(workspace, "rollout", "--no-cache", "--episodes", count // SCENARIOS)
            export, peak, made = measured(workspace, "dataset", "export", "--checkpoint", "robust", "--episodes", count)
            peaks.append(peak)
            print(
                f"{count:,} episodes, {made['frames']:,} frames: the export {export:.0f} episodes/s, the rollout "
                f"{rollout:.0f}: {export / rollout:.0%}. The export's peak is {peak:,.0f} MB.",
                flush=True,
            )
    print(f"Ten times the episodes take {peaks[1] / peaks[0]:.2f} times the memory.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2400)
