"""A recording of a policy's evaluation stays out of training, wherever LeRobot put it and however it is named."""

import polars as pl
import pytest

from simgate.datasets.held_out import trainable_episodes
from simgate.datasets.recorded import RecordedDataset
from simgate.datasets.trained_on import record_training_data
from simgate.workspace.folder import WorkspaceFolder
from tests.support.lerobot_datasets import record_v21
from tests.support.workspaces import copy_checkpoints, set_params, write_files, write_scenario

SNAPSHOT = "hub/datasets--team--{}/snapshots/0a1b2c"
EVAL_INFO = {"out/eval_info.json": '{"overall": {"pc_success": 50.0}}'}
CARD = '<a href="https://example.org/spaces/lerobot/visualize_dataset?path=team/{}">'


def trainable(workspace, folder):
    episodes = trainable_episodes(WorkspaceFolder(workspace.root), RecordedDataset(folder))
    return [episode.index for episode in episodes]


def leaked_evaluations(workspace, path):
    dataset_id = record_training_data(WorkspaceFolder(workspace.root), str(path))
    fingerprints = pl.read_parquet(workspace.root / f"datasets/cards/{dataset_id}.parquet")["mark"]
    return fingerprints.str.starts_with("evaluation:").sum()


@pytest.mark.parametrize(
    ("place", "beside", "is_held_out"),
    [
        ("team/rollout_pick_20270101_120000", {}, True),
        ("team/rollout_pick_train", {}, True),
        ("eval_pick", {}, True),
        (SNAPSHOT.format("rollout_pick"), {}, True),
        ("hub/buckets--team--rollout_pick/day-1", {}, True),
        ("pulled", {"pulled/README.md": CARD.format("rollout_pick")}, True),
        ("out/recordings/pusht_0", EVAL_INFO, True),
        ("out/recordings/pusht_0/env_1", EVAL_INFO, True),
        ("out/recordings/teleop", {}, False),
        ("eval_lab/pick_rollout_2", {}, False),
        ("hub/datasets--eval_lab--pick/snapshots/0a1b2c", {}, False),
        ("pulled", {"pulled/README.md": CARD.format("pick")}, False),
    ],
)
def test_an_evaluation_is_known_in_each_place_that_lerobot_puts_one(workspace, tmp_path, place, beside, is_held_out):
    folder = record_v21(tmp_path / "data" / place, episodes=2)
    write_files(tmp_path / "data", beside)
    assert trainable(workspace, folder) == ([] if is_held_out else [0, 1])
    for path in (tmp_path / "data", folder / "data", folder / "data/chunk-000/episode_000001.parquet"):
        assert leaked_evaluations(workspace, path) == 2 * is_held_out


def test_a_trial_names_a_recording_in_the_hubs_cache_by_its_repository(workspace, tmp_path):
    copy_checkpoints(workspace.root, "fast")
    rows = ("T-1,fast,yes,team/pick/1,holdout", "T-2,fast,yes,rollout_pick/2,calibration")
    write_files(
        workspace.root, {"inbox/trials.csv": "\n".join(["trial,checkpoint,success,recording,split", *rows, ""])}
    )
    assert trainable(workspace, record_v21(tmp_path / SNAPSHOT.format("pick"))) == [0, 2, 3]
    assert trainable(workspace, record_v21(tmp_path / SNAPSHOT.format("rollout_pick"))) == [2]


@pytest.mark.slow
def test_neither_a_link_nor_a_folder_of_logs_lets_an_evaluation_in(workspace, simgate, tmp_path):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "nominal", time_limit_s=0.2)
    set_params(workspace.root, rollout__workers=1)
    export = ("dataset", "export", "--name", "d", "--episodes", 1, "--observations", "tool_pos")
    mixing = ("--real-share", 0.5, "--real-units", "tool_pos=m,action=delta")
    (tmp_path / "rollout_pick").symlink_to(record_v21(tmp_path / "disk/42"))
    (tmp_path / "latest").symlink_to(record_v21(tmp_path / "logs/rollout_place"))
    for link in ("rollout_pick", "latest"):
        assert "begins with rollout_" in simgate(*export, "--real", tmp_path / link, *mixing)["error"]
        assert leaked_evaluations(workspace, tmp_path / link) == 4

    simgate(*export)
    frames = tmp_path / "logs/rollout_place/data/chunk-000/episode_000000.parquet"
    assert "has held-out trials" in simgate("dataset", "compare", "d", frames)["error"]
    assert "they have none" in simgate("dataset", "compare", "d", tmp_path / "logs")["error"]
