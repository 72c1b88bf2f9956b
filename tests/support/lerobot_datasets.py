"""Read an exported dataset, and make small recorded ones."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from simgate.datasets import video
from simgate.faults.base import Draw, FaultDraw

LATE = {"command_latency": {"seconds": {"uniform": [0.08, 0.14]}}}


class Exported:
    """The dataset that an answer of `simgate dataset export` names."""

    def __init__(self, answer):
        self.folder = Path(answer["path"])
        self.info = json.loads((self.folder / "meta/info.json").read_text())
        self.stats = json.loads((self.folder / "meta/stats.json").read_text())
        self.frames = pl.read_parquet(sorted(self.folder.glob("data/*/*.parquet")))
        self.is_v21 = self.info["codebase_version"] == "v2.1"
        if self.is_v21:
            self.episodes = pl.read_ndjson(self.folder / "meta/episodes.jsonl", infer_schema_length=None)
            tasks = pl.read_ndjson(self.folder / "meta/tasks.jsonl")
        else:
            self.episodes = pl.read_parquet(sorted(self.folder.glob("meta/episodes/*/*.parquet")))
            tasks = pl.read_parquet(self.folder / "meta/tasks.parquet")
        texts = dict(tasks.select("task_index", "task").iter_rows())
        self.instructions = [texts[index] for index in self.frames["task_index"]]
        """The instruction of each frame."""

    def values(self, key, episode=None, name=None):
        """Return a feature as (frames, width). With `name`, return only the columns whose names begin so."""
        rows = self.frames if episode is None else self.frames.filter(episode_index=episode)
        values = np.array(rows[key].to_list())
        if values.ndim == 1:
            values = values[:, None]
        if not name:
            return values
        return values[:, [column.startswith(name) for column in self.info["features"][key]["names"]]]

    def pictures(self, view, episode):
        """Return an episode's pictures from one view, whether they are stored as images or as a video."""
        key = f"observation.images.{view}"
        row = self.episodes.row(episode, named=True)
        if key in self.frames:
            images = self.frames.filter(episode_index=episode)[key]
            return np.stack([Image.open(io.BytesIO(image["bytes"])) for image in images])
        if self.is_v21:
            path = self.folder / self.info["video_path"].format(episode_chunk=0, video_key=key, episode_index=episode)
            return video.decode(path, 0.0, row["length"], self.info["fps"])
        file_index = row[f"videos/{key}/file_index"]
        path = self.folder / f"videos/{key}/chunk-000/file-{file_index:03}.mp4"
        return video.decode(path, row[f"videos/{key}/from_timestamp"], row["length"], self.info["fps"])

    def draw(self, episode, time_limit_s=None):
        """Return the draw that runs an episode again."""
        row = self.episodes.row(episode, named=True)
        return Draw(row["seed"], tuple(FaultDraw(**fault) for fault in json.loads(row["faults"])), time_limit_s)


def record_v21(folder, episodes=4, fps=20, scale=1.0, names=("tool_pos.2", "tool_pos.0", "tool_pos.1"), **listed):
    """Write a dataset in LeRobot's v2.1 layout. Each further keyword lists one value for each episode's metadata.

    The state's first value is 0.1 plus a hundredth of the episode's number.
    """
    rng = np.random.default_rng(0)
    rows = []
    for part in ("meta", "data/chunk-000"):
        (folder / part).mkdir(parents=True)
    for index in range(episodes):
        length = 5 + index
        state = rng.uniform(0.1, 0.3, (length, len(names)))
        state[:, 0] = 0.1 + index / 100
        frames = {"observation.state": state * scale, "action": rng.uniform(-1, 1, (length, 5))}
        table = pl.DataFrame(frames | {"frame_index": range(length)}).with_columns(episode_index=index, grip=0.5)
        table.write_parquet(folder / f"data/chunk-000/episode_{index:06}.parquet")
        more = {key: values[index] for key, values in listed.items()}
        rows.append({"episode_index": index, "tasks": ["Put it in the bin"], "length": length, **more})
    (folder / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    features = {
        "observation.state": {"dtype": "float32", "shape": [len(names)], "names": list(names)},
        "action": {"dtype": "float32", "shape": [5], "names": [f"action.{place}" for place in range(5)]},
        "grip": {"dtype": "float32", "shape": [1], "names": None},
    }
    path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info = {"codebase_version": "v2.1", "fps": fps, "chunks_size": 1000, "data_path": path, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder
