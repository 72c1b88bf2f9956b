"""The rollout stage of a night against bare MuJoCo, and the time that `simgate --help` takes.

Usage: python benchmarks/rollout.py [T1_DATA]

It times the UR3 example, or the humanoid example if it is given that one's folder of data. The bare side replays the
very same episodes: their models, start states and recorded controls, in one C call each, on one thread a core. It has
no policy, no monitor and no start-up, and it keeps the solver's warm start.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from example import SIMGATE, run_stages, scratch_workspace, timed
from replays import Recording, record, replay_s

from simgate.engines.catalogue import ENGINES
from simgate.workspace.folder import WorkspaceFolder

MAKE_T1 = Path(__file__).parents[1] / "examples" / "t1" / "make_workspace.py"


def stage_s(workspace: WorkspaceFolder) -> float:
    for folder in (workspace.episodes, workspace.trajectories):
        shutil.rmtree(folder, ignore_errors=True)
    return timed(SIMGATE, "stage", "rollout", cwd=workspace.root)[0]


def compare(workspace: WorkspaceFolder) -> None:
    cores = ENGINES["mujoco"].default_workers()
    recordings: list[Recording] = []
    ratios = []
    run_stages(workspace, "prepare", "ingest", "identify", "scenarios")
    for _ in range(3):
        ours_s = stage_s(workspace)
        recordings = recordings or record(workspace)
        bare_s = replay_s(recordings, cores)
        steps = sum(sum(recording.steps) for recording in recordings)
        ratios.append(bare_s / ours_s)
        print(
            f"{len(recordings):,} episodes, {steps:,} steps, {cores} cores: the stage {steps / ours_s:,.0f} steps/s, "
            f"bare {steps / bare_s:,.0f} steps/s: {ratios[-1]:.0%}",
            flush=True,
        )
    print(f"The rollout runs at {statistics.median(ratios):.0%} of bare MuJoCo (median of 3).")


def main() -> None:
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
            subprocess.run([sys.executable, MAKE_T1, folder, sys.argv[1]], check=True)
            compare(WorkspaceFolder(Path(folder)))
        return
    with scratch_workspace() as workspace:
        compare(workspace)
    help_s, python_s = (
        statistics.median(timed(*command)[0] for _ in range(15))
        for command in ((SIMGATE, "--help"), (sys.executable, "-c", ""))
    )
    print(f"simgate --help takes {help_s:.2f} s, or {help_s / python_s:.1f} times an empty Python (median of 15).")


if __name__ == "__main__":
    main()
