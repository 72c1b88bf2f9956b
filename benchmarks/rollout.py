"""Time the rollout stage of a night against bare MuJoCo, and time `simgate --help`.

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

from harness import SIMGATE, run_stages, run_timed, scratch_workspace
from replays import Recording, record_episodes, time_replay

from simgate.engines.catalogue import ENGINES
from simgate.workspace.folder import WorkspaceFolder

MAKE_T1_WORKSPACE = Path(__file__).parents[1] / "examples" / "t1" / "make_workspace.py"
ROLLOUT_RUNS = 3
HELP_RUNS = 15


def time_stage(workspace: WorkspaceFolder) -> float:
    """Return the seconds that the rollout stage takes when no episode is stored yet."""
    for folder in (workspace.episodes, workspace.trajectories):
        shutil.rmtree(folder, ignore_errors=True)
    return run_timed(SIMGATE, "stage", "rollout", cwd=workspace.root).wall_s


def compare_with_bare_mujoco(workspace: WorkspaceFolder) -> None:
    """Time the stage and the bare replay in turns, and print their speeds."""
    cores = ENGINES["mujoco"].default_workers()
    recordings: list[Recording] = []
    ratios = []
    run_stages(workspace, "prepare", "ingest", "identify", "scenarios")
    for _ in range(ROLLOUT_RUNS):
        stage_s = time_stage(workspace)
        if not recordings:
            recordings = record_episodes(workspace)
        bare_s = time_replay(recordings, cores)
        steps = sum(sum(recording.steps) for recording in recordings)
        ratios.append(bare_s / stage_s)
        print(
            f"{len(recordings):,} episodes, {steps:,} steps, {cores} cores: the stage {steps / stage_s:,.0f} steps/s, "
            f"bare {steps / bare_s:,.0f} steps/s: {ratios[-1]:.0%}",
            flush=True,
        )
    print(f"The rollout runs at {statistics.median(ratios):.0%} of bare MuJoCo (median of {ROLLOUT_RUNS}).")


def compare_help_with_empty_python() -> None:
    """Print the time of `simgate --help`, and of an interpreter that does nothing."""
    help_s = statistics.median(run_timed(SIMGATE, "--help").wall_s for _ in range(HELP_RUNS))
    python_s = statistics.median(run_timed(sys.executable, "-c", "").wall_s for _ in range(HELP_RUNS))
    ratio = help_s / python_s
    print(f"simgate --help takes {help_s:.2f} s, or {ratio:.1f} times an empty Python (median of {HELP_RUNS}).")


def main(t1_data: str | None) -> None:
    """Measure the T1 example if its data is given, and otherwise the UR3 example and the help."""
    if t1_data is not None:
        with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
            subprocess.run([sys.executable, MAKE_T1_WORKSPACE, folder, t1_data], check=True)
            compare_with_bare_mujoco(WorkspaceFolder(Path(folder)))
        return
    with scratch_workspace() as workspace:
        compare_with_bare_mujoco(workspace)
    compare_help_with_empty_python()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
