"""The humanoid example runs its real policy, with the fault that its plug-in adds."""

import subprocess
import sys

import polars as pl
import pytest

from tests.support.commands import command, commit
from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

pytestmark = pytest.mark.slow


def test_a_foot_snag_works_in_a_scenario_a_sweep_and_a_dataset_and_its_edit_is_caught(tmp_path, public_data):
    root = tmp_path / "t1"
    make = [sys.executable, PROJECT / "examples/t1/make_workspace.py", root, public_data / "policies/t1"]
    subprocess.run(make, check=True)
    walked = command(root, "rollout", "--scenario", "flat", "--episodes", 2, "--workers", 1)
    assert (walked["successes"], walked["errors"]) == (2, 0)

    pushed_back = {"push": {"target": "trunk", "force_n": 30, "heading_rad": 3.14}}
    write_files(root, {"scenarios/backwards.yaml": {"id": "backwards", "task": "t1-walk", "faults": pushed_back}})
    assert command(root, "rollout", "--scenario", "backwards", "--episodes", 1)["successes"] == 0

    dial = "foot_snag.stiffness_n_m=0:5000"
    swept = command(root, "sweep", dial, "--scenario", "snagged", "--steps", 2, "--episodes", 4)
    assert [point["success"]["events"] for point in swept["points"]] == [4, 0]

    flags = ["--scenario", "snagged", "--checkpoint", "playground", "--episodes", 2, "--edge", 0]
    exported = command(root, "dataset", "export", "--name", "snags", *flags)
    episodes = pl.read_parquet(root / exported["path"] / "meta" / "episodes" / "**" / "*.parquet")
    assert len(episodes) == 2 and "foot_snag" in str(episodes.to_dicts())

    commit(root)
    plugin = root / "plugins" / "foot_snag.py"
    plugin.write_text(plugin.read_text().replace("-= self", "-= 0.1 * self"))
    diff = command(root, "scenarios", "diff")
    assert (diff.status, [change["subject"] for change in diff["weakened"]]) == (10, ["fault/foot_snag"])
