"""A v2.1 export has the frames of a v3.0 one, in the form that the loaders of openpi and GR00T rely on."""

import json

import numpy as np
import pytest

from simgate.datasets import lerobot_v21
from simgate.datasets.folder import read_card_if_intact, read_fingerprints
from simgate.datasets.recorded import RecordedDataset
from simgate.datasets.trained_on import record_training_data
from simgate.workspace.folder import WorkspaceFolder
from tests.support.errand_tasks import write_errands
from tests.support.lerobot_datasets import Exported

EXPORT = ("dataset", "export", "--name", "d", "--task", "go-left", "--episodes", 3, "--images", "rgb")
VIDEO = "observation.images.top"


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().decode("ascii").splitlines()]


def test_it_has_the_frames_of_v30_in_the_layout_that_the_loaders_rely_on(workspace, simgate):
    write_errands(workspace)
    newer = Exported(simgate(*EXPORT))
    pictures = [newer.pictures("top", episode) for episode in range(3)]
    fingerprints = set(read_fingerprints(newer.folder))
    answer = simgate(*EXPORT, "--lerobot", "2.1", "--replace")
    made = Exported(answer)
    meta = made.folder / "meta"
    assert "lerobot: v2.1" in (workspace.root / "datasets/recipes/d.yaml").read_text()
    assert made.frames.drop("timestamp").equals(newer.frames.drop("timestamp"))
    assert made.instructions == newer.instructions
    assert all((made.pictures("top", episode) == pictures[episode]).all() for episode in range(3))
    assert set(read_fingerprints(made.folder)) == fingerprints

    assert (made.info["codebase_version"], made.info["total_videos"], made.info["total_chunks"]) == ("v2.1", 3, 1)
    assert (made.folder / "data/chunk-000/episode_000002.parquet").is_file()
    assert (made.folder / f"videos/chunk-000/{VIDEO}/episode_000002.mp4").is_file()
    assert {"video.channels", "video.fps"} <= made.info["features"][VIDEO]["info"].keys()
    assert {row["task"] for row in read_lines(meta / "tasks.jsonl")} == set(made.instructions)

    # GR00T N1.5 would take the frame before for a timestamp that is early by a rounding error, as 0.7 is.
    lateness_s = made.values("timestamp") - made.values("frame_index") / made.info["fps"]
    assert lateness_s.min() >= 0 and lateness_s.max() < 1e-6
    assert (newer.values("timestamp") < newer.values("frame_index") / made.info["fps"]).any()

    # LeRobot pools the statistics of the episodes, and checks their shapes.
    for episode, row in enumerate(read_lines(meta / "episodes_stats.jsonl")):
        state = made.values("observation.state", episode)
        assert row["episode_index"] == episode
        assert row["stats"]["observation.state"]["mean"] == pytest.approx(state.mean(axis=0))
        assert row["stats"]["observation.state"]["count"] == [len(state)]
        assert np.shape(row["stats"][VIDEO]["std"]) == (3, 1, 1)
    assert episode == 2

    # GR00T needs these statistics of every feature of floats, and slices each as it does the feature.
    floats = {key for key, feature in made.info["features"].items() if "float" in feature["dtype"]}
    assert floats <= made.stats.keys()
    for key, statistics in made.stats.items():
        assert {"min", "max", "mean", "std", "q01", "q99"} <= statistics.keys()
        assert {len(values) for values in statistics.values()} == set(made.info["features"][key]["shape"])
    modality = json.loads((meta / "modality.json").read_text())
    assert modality["state"] == {"hand": {"start": 0, "end": 2}, "lamp": {"start": 2, "end": 3}}
    assert modality["action"] == {"action": {"start": 0, "end": 2, "absolute": False}}
    assert modality["video"] == {"top": {"original_key": VIDEO}}
    assert modality["annotation"]["human.task_description"] == {"original_key": "task_index"}

    # GR00T writes its statistics into the dataset, which does not make it another one.
    (meta / "relative_stats.json").write_text("{}")
    (meta / "stats.json").write_text("{}")
    assert record_training_data(WorkspaceFolder(workspace.root), "d") == answer["dataset"]
    (meta / "tasks.jsonl").write_text("")
    assert read_card_if_intact(made.folder) is None


@pytest.mark.slow
def test_episodes_fill_one_chunk_after_another(workspace, simgate, monkeypatch):
    monkeypatch.setattr(lerobot_v21, "FILES_PER_CHUNK", 2)
    monkeypatch.setattr("simgate.datasets.lerobot.FILES_PER_CHUNK", 2)
    write_errands(workspace)
    made = Exported(simgate(*EXPORT, "--lerobot", "v2.1"))
    assert made.info["total_chunks"] == 2
    assert [path.name for path in made.folder.glob("data/chunk-001/*")] == ["episode_000002.parquet"]
    dataset = RecordedDataset(made.folder)
    frames = dataset.read(dataset.episodes[2], ["action", VIDEO])
    assert len(frames[VIDEO]) == len(frames["action"]) == made.episodes["length"][2]
