"""Real episodes are mixed into a dataset, and real logs are compared with one."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from simgate.datasets.recorded import RecordedDataset
from tests.support.lerobot_datasets import Exported, record_v21
from tests.support.walk_task import gym_task
from tests.support.workspaces import copy_checkpoints, set_params, write_files, write_scenario

EXPORT = ("dataset", "export", "--edge", 0, "--episodes", 6, "--observations", "tool_pos")
UNITS = ("--real-units", "tool_pos=metres,action=delta")


@pytest.fixture
def cell(workspace):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "nominal", time_limit_s=0.5)
    set_params(workspace.root, rollout__workers=1)
    return workspace.root


def test_real_episodes_come_in_at_their_share_and_held_out_trials_stay_out(cell, simgate, tmp_path):
    real = record_v21(tmp_path / "Floor_1", episodes=6, trial_id=[None, None, "T-9", None, None, None])
    rows = ("T-1,fast,yes,team/floor_1#0,holdout", "T-9,fast,no,,holdout", "T-3,fast,yes,floor-1/3,calibration")
    rows += ("T-4,fast,perhaps,floor_1/5,holdout",)
    write_files(cell, {"inbox/trials.csv": "\n".join(["trial,checkpoint,success,recording,split", *rows, ""])})
    answer = simgate(*EXPORT, "--real", real, "--real-share", 0.5, *UNITS)
    made = Exported(answer)
    assert (answer["episodes"], answer["real"]["held_out"], answer["real"]["unused"]) == (12, 3, ["grip"])
    mixed = made.episodes.filter(origin="real")
    assert len(mixed) == 6 and set(mixed["source_episode"]) == {1, 3, 4}
    for episode, source in mixed.select("episode_index", "source_episode").iter_rows():
        assert made.values("observation.state", episode, "tool_pos.2") == pytest.approx(0.1 + source / 100)
    assert made.frames["real"].sum() == answer["real"]["frames"] == mixed["length"].sum()
    tasks = pl.read_parquet(made.folder / "meta/tasks.parquet")["task"]
    assert tasks[made.frames["task_index"][-1]] == "Put it in the bin"
    assert "is not real" in simgate(*EXPORT, "--real", made.folder, "--real-share", 0.5)["error"]

    for name in ("eval_pick", "rollout_pick", "with-sheet"):
        held_out = shutil.copytree(real, tmp_path / name)
        if held_out.name == "with-sheet":
            (held_out / "results.csv").write_text("trial,checkpoint,success\nU-1,fast,yes\n")
            simgate("ingest", held_out / "results.csv")
        assert "is a held-out trial" in simgate(*EXPORT, "--real", held_out, "--real-share", 0.5, *UNITS)["error"]


@pytest.mark.parametrize(
    ("keys", "options", "says"),
    [
        ({"fps": 30}, UNITS, "30 frames a second, and the task 20"),
        ({"names": "ab"}, UNITS, "has the shape [2], and ours [3]"),
        ({"names": "abc"}, UNITS, "contains a, b, c, and ours tool_pos.0"),
        ({}, (), "Nothing says the unit of its tool_pos"),
        ({}, ("--real-units", "tool_pos=mm,action=delta"), "is mm, and ours is m"),
        ({}, ("--real-units", "tool_pos=m,action=absolute"), "mode of its action is absolute"),
        ({"scale": 1000}, UNITS, "looks like another unit"),
        ({}, (*UNITS, "--images", "rgb"), "It has no observation.images.rgb"),
    ],
)
def test_other_features_or_units_are_refused(cell, simgate, tmp_path, keys, options, says):
    answer = simgate(*EXPORT, "--real", record_v21(tmp_path / "real", **keys), "--real-share", 0.5, *options)
    assert (answer.status, says in answer["error"]) == (2, True), answer.json
    assert not list(cell.glob("datasets/**/info.json"))


@pytest.mark.parametrize(
    ("name", "old", "new", "says"),
    [
        ("info.json", '"fps"', '"fsp"', "lacks 'fps'"),
        ("info.json", '"data/', '"../data/', "leads out of the dataset"),
        ("info.json", "{episode_index:06d}", "{episode_index:03d}", "is missing"),
        ("episodes.jsonl", '"length": 6', '"length": 60', "whose length is 60"),
        ("episodes.jsonl", '"episode_index": 1', '"episode_index": 0', "listed twice"),
        ("episodes.jsonl", '"length": 6}', '"length": 6', "cannot be read"),
    ],
)
def test_a_damaged_recording_is_named(cell, simgate, tmp_path, name, old, new, says):
    path = record_v21(tmp_path / "real") / "meta" / name
    path.write_text(path.read_text().replace(old, new))
    answer = simgate(*EXPORT, "--real", tmp_path / "real", "--real-share", 0.5, *UNITS)
    assert (answer.status, says in answer["error"]) == (2, True), answer.json


ARM = """
    import gymnasium, numpy as np

    class Arm(gymnasium.Env):
        dt = 1 / 30
        observation_space = action_space = gymnasium.spaces.Box(-200, 200, (6,))

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.q = self.np_random.uniform(-20, 20, 6)
            return self.q, {}

        def step(self, action):
            self.q = self.q + 0.3 * (action - self.q)
            return self.q, 0.0, False, False, {}

    gymnasium.register("Arm-v0", Arm, max_episode_steps=20)
"""


def test_a_real_koch_arm_is_mixed_in_and_compared(workspace, simgate, public_data):
    real = public_data / "logs" / "lerobot_v21_koch_screwdriver"
    angles = {"x": {"width": 6, "unit": "deg"}}
    keys = {"id": "Arm-v0", "import": "arm", "success": "alive", "violation": "none", "action": {"mode": "absolute"}}
    gym_task(workspace, "def act(seen):\n    return -2 * seen['x']\n", observations=angles, **keys)
    write_files(workspace.root, {"arm.py": ARM})
    options = ("--real", real, "--real-share", 0.2, "--real-units", "x=deg,action=absolute", "--real-in-order")
    made = Exported(simgate("dataset", "export", "--name", "d", "--episodes", 20, *options))
    theirs = pl.read_parquet(real / "data/chunk-000/*.parquet")
    assert made.frames["real"].sum() == len(theirs) == 1217
    source = made.episodes["source_episode"][22]
    assert made.values("action", 22).tolist() == theirs.filter(episode_index=source)["action"].to_list()

    assert "--in-order" in simgate("dataset", "compare", "d", real)["error"]
    found = {one["name"]: one for one in simgate("dataset", "compare", "d", real, "--in-order")["channels"]}
    ours = made.values("observation.state")[: 20 * 20, 2]
    values = np.array(theirs["observation.state"].to_list())[:, 2]
    assert len(found) == 12 and found["x.2"]["synthetic"] == pytest.approx([ours.min(), ours.max()])
    assert found["x.2"]["below"] == (values < ours.min() - 0.01 * np.ptp(ours)).sum() > 0


def test_a_log_is_compared_channel_by_channel(cell, simgate):
    write_scenario(cell, "nominal")
    made = Exported(simgate("dataset", "export", "--name", "d", "--episodes", 12))
    state = made.values("true.observations", name="tool_pos")
    log = made.frames.select("episode_index", time="timestamp")
    state[made.episodes["dataset_from_index"][3] + np.arange(10, 14), 2] = [0.5, 0.6, 0.9, 0.5]
    columns = {f"policy.tool_pos.{axis}": state[:, place] for place, axis in enumerate("xyz")}
    log.with_columns(
        **columns, actual_q_0=made.values("true.observations", name="joint_pos.0")[:, 0], target_q_0=0.0
    ).write_csv("log.csv")
    answer = simgate("dataset", "compare", "d", "log.csv", "--plot", "plot.png")
    worst, *others = answer["channels"]
    assert (worst["name"], worst["above"], worst["runs"]["events"], worst["runs"]["finished"]) == (
        "tool_pos.2",
        4,
        1,
        12,
    )
    assert worst["worst"] == [{"source": "log.csv, episode 3", "time_s": 0.6, "value": 0.9}]
    assert {one["name"]: one["outside"] for one in others} == {"tool_pos.0": 0, "tool_pos.1": 0, "joint_pos.0": 0}
    assert answer["only_real"] == ["command.0"] and (cell / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_metadata_is_read_however_it_was_saved(tmp_path):
    real = record_v21(tmp_path / "real")
    before = RecordedDataset(real).episodes
    listed = real / "meta/episodes.jsonl"
    info = real / "meta/info.json"
    listed.write_bytes("\r\n\r\n".join(listed.read_text().splitlines()[::-1]).encode("utf-8-sig"))
    info.write_bytes(json.dumps(json.loads(info.read_text()), indent=4).encode("utf-16"))
    assert RecordedDataset(real).episodes == before
