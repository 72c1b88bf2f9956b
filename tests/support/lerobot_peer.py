"""Record or load a dataset with the lerobot package, in an environment that has no simgate.

Usage: python lerobot_peer.py record FOLDER, or: python lerobot_peer.py load FOLDER OUT

A v2.1 dataset is first converted where it lies, by lerobot's own script.
"""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset
from lerobot.utils.feature_utils import dataset_to_policy_features
from pycocotools.coco import COCO


def record(folder):
    """Record three episodes. Each picture is one grey, which is 400 times the state's first value."""
    features = {
        "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "z"]},
        "action": {"dtype": "float32", "shape": (5,), "names": None},
        "observation.images.top": {"dtype": "video", "shape": (96, 96, 3), "names": ["height", "width", "channels"]},
    }
    dataset = LeRobotDataset.create("local/floor", 20, features, root=folder)
    for episode in range(3):
        for tick in range(6 + episode):
            state = np.full(3, 0.1 * (episode + 1) + 0.03 * tick, np.float32)
            picture = np.full((96, 96, 3), round(400 * state[0]), np.uint8)
            frame = {
                "observation.state": state,
                "action": np.full(5, 0.5, np.float32),
                "observation.images.top": picture,
            }
            dataset.add_frame(frame | {"task": "Put it away"})
        dataset.save_episode()
    dataset.finalize()


def load(folder, out):
    """Load a dataset of ours, and save what lerobot and pycocotools read in it to the .npz file `out`."""
    if (Path(folder) / "meta" / "episodes.jsonl").is_file():
        convert_dataset("local/ours", root=folder, push_to_hub=False)
    dataset = LeRobotDataset("local/ours", root=folder, video_backend="pyav", return_uint8=True)
    items = [dataset[index] for index in range(len(dataset))]
    arrays = {key: np.stack([np.asarray(item[key]) for item in items]) for key in items[0]}
    arrays |= {
        "inputs": sorted(dataset_to_policy_features(dataset.features)),
        "mean": dataset.meta.stats["action"]["mean"],
    }
    chunks = LeRobotDataset(
        "local/ours", root=folder, episodes=[1], delta_timestamps={"action": [0, 1 / dataset.fps]}, video_backend="pyav"
    )
    arrays["chunk"] = np.asarray(chunks[0]["action"])
    labels = Path(folder) / "coco" / "annotations.json"
    if labels.exists():
        coco = COCO(labels)
        rows = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(["part"])))
        arrays["masks"] = np.stack([coco.annToMask(row) for row in rows])
        arrays["shown"] = [
            [coco.imgs[row["image_id"]][key] for key in ("episode_index", "frame_index")] for row in rows
        ]
    elif not dataset.meta.video_keys:
        fewer = delete_episodes(dataset, [0], output_dir=Path(out).with_suffix(""), repo_id="local/fewer")
        arrays["fewer"] = len(fewer)
        arrays["fewer_mean"] = fewer.meta.stats["action"]["mean"]
    np.savez(out, **arrays)


if __name__ == "__main__":
    {"record": record, "load": load}[sys.argv[1]](*sys.argv[2:])
