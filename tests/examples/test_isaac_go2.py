"""Isaac Lab's stock velocity task runs on its rough terrain, and treats a checkpoint and its copy alike."""

import subprocess
import sys

import pytest

from simgate.evidence.current import current_suite
from simgate.gate.rates import with_violations
from simgate.policies.checkpoints import read_checkpoints
from simgate.report.comparison import SEED_FAMILY
from simgate.rollout.flat_table import flat_table
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtimes
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.paths import PROJECT

pytestmark = pytest.mark.isaac

TASK = "go2-rough"
EPISODES = 8
TILE = ["scene.terrain_row", "scene.terrain_column"]


def compared_episodes(root):
    """Return the episodes that `simgate compare` has stored, as the table that `rollout --out` would write."""
    workspace = WorkspaceFolder(root)
    [entry] = current_suite(workspace, [TASK]).of_task(TASK)
    requests = [
        EpisodeRequest(checkpoint.for_task(TASK), entry.scenario, SEED_FAMILY, EPISODES)
        for checkpoint in read_checkpoints(workspace)
    ]
    result = roll_out(workspace, requests, find_runtimes(workspace, [TASK])[TASK], workspace.settings.rollout)
    assert result.episodes_run == 0
    episodes = with_violations(result.episodes, workspace.settings.gate)
    return flat_table(episodes, {TASK: tasks_of(workspace)[TASK].spec})


def test_a_checkpoint_and_its_copy_get_the_same_terrain_and_show_no_difference(tmp_path, public_data, local_assets):
    root = tmp_path / "go2"
    script = PROJECT / "examples" / "isaac_go2" / "make_rough_workspace.py"
    subprocess.run([sys.executable, script, root, public_data / "policies/go2"], check=True)
    with (root / "tasks" / TASK / "task.yaml").open("a") as binding:
        binding.write("time_limit_s: 2\n")

    comparison = command(root, "compare", "cts", "copy", "--episodes", EPISODES)
    assert comparison["errors"] == 0
    differences = {row["measure"]: row for row in comparison["differences"]}
    assert differences["success"]["a"] == differences["success"]["b"] > 0.5
    assert [row["winner"] for row in differences.values()] == [None] * len(differences)

    episodes = compared_episodes(root).sort("seed")
    original = episodes.filter(checkpoint="cts")
    copy = episodes.filter(checkpoint="copy")
    assert original.select("seed", *TILE).rows() == copy.select("seed", *TILE).rows()
    assert original["scene.terrain_row"].n_unique() >= 3
    assert original["scene.terrain_column"].n_unique() >= 4

    # Slots round differently, so a seed's two returns are close and not equal. Those of two seeds are far apart.
    returns = original["training_return"]
    assert copy["training_return"].to_list() == pytest.approx(returns.to_list(), abs=0.05)
    assert returns.max() - returns.min() > 0.5
