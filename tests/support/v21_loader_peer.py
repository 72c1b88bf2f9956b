"""Load a v2.1 dataset as a trainer does, in an environment that has that trainer and no simgate.

Usage: python v21_loader_peer.py openpi|groot|groot-n1.5 FOLDER OUT

OUT is an .npz file with each frame's `state`, `action`, `picture` and `instruction`, the `chunk` of actions that starts
at the first frame, and the `mean` action by which the trainer would normalise.
"""

import json
import sys
from pathlib import Path

import numpy as np

HORIZON = 3
ANNOTATION = "annotation.human.task_description"


def load_for_openpi(folder):
    """Use the LeRobot that openpi pins, with the arguments that openpi gives it."""
    from lerobot.common.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

    metadata = LeRobotDatasetMetadata("local/ours", root=folder)
    offsets = {"action": [tick / metadata.fps for tick in range(HORIZON)]}
    dataset = LeRobotDataset("local/ours", root=folder, delta_timestamps=offsets)
    items = [dataset[index] for index in range(len(dataset))]
    [camera] = metadata.video_keys
    arrays = {
        "state": [item["observation.state"].numpy() for item in items],
        "action": [item["action"][0].numpy() for item in items],
        "picture": [np.rint(255 * item[camera].numpy()).transpose(1, 2, 0) for item in items],
        "instruction": [metadata.tasks[int(item["task_index"])] for item in items],
        "chunk": items[0]["action"].numpy(),
        "mean": metadata.stats["action"]["mean"],
    }
    for key in metadata.image_keys:
        arrays["depth"] = [item[key][0].numpy() for item in items]
    return arrays


def load_for_groot(folder):
    """Use the loader of N1.6 and N1.7, after the step with which their training prepares the statistics."""
    from gr00t.data.dataset.lerobot_episode_loader import LeRobotEpisodeLoader
    from gr00t.data.dataset.sharded_single_step_dataset import extract_step_data
    from gr00t.data.embodiment_tags import EmbodimentTag
    from gr00t.data.stats import generate_stats
    from gr00t.data.types import ModalityConfig

    modality = json.loads((folder / "meta/modality.json").read_text())
    configs = {
        "video": ModalityConfig([0], list(modality["video"])),
        "state": ModalityConfig([0], list(modality["state"])),
        "action": ModalityConfig(list(range(HORIZON)), ["action"]),
        "language": ModalityConfig([0], [ANNOTATION]),
    }
    generate_stats(folder)
    loader = LeRobotEpisodeLoader(folder, configs)
    steps = []
    for index in range(len(loader)):
        episode = loader[index]
        for tick in range(len(episode)):
            steps.append(extract_step_data(episode, tick, configs, EmbodimentTag.NEW_EMBODIMENT, allow_padding=True))
    [camera] = modality["video"]
    return {
        "state": [np.hstack(list(step.states.values()))[0] for step in steps],
        "action": [step.actions["action"][0] for step in steps],
        "picture": [np.asarray(step.images[camera][0]) for step in steps],
        "instruction": [step.text for step in steps],
        "chunk": steps[0].actions["action"],
        "mean": loader.get_dataset_statistics()["action"]["action"]["mean"],
    }


def load_for_groot_n15(folder):
    from gr00t.data.dataset import LeRobotSingleDataset, ModalityConfig

    modality = json.loads((folder / "meta/modality.json").read_text())
    [camera] = [f"video.{name}" for name in modality["video"]]
    state_keys = [f"state.{name}" for name in modality["state"]]
    configs = {
        "video": ModalityConfig(delta_indices=[0], modality_keys=[camera]),
        "state": ModalityConfig(delta_indices=[0], modality_keys=state_keys),
        "action": ModalityConfig(delta_indices=list(range(HORIZON)), modality_keys=["action.action"]),
        "language": ModalityConfig(delta_indices=[0], modality_keys=[ANNOTATION]),
    }
    dataset = LeRobotSingleDataset(folder, configs, embodiment_tag="new_embodiment")
    items = [dataset[index] for index in range(len(dataset))]
    return {
        "state": [np.hstack([item[key][0] for key in state_keys]) for item in items],
        "action": [item["action.action"][0] for item in items],
        "picture": [item[camera][0] for item in items],
        "instruction": [item[ANNOTATION][0] for item in items],
        "chunk": items[0]["action.action"],
        "mean": dataset.metadata.statistics.action["action"].mean,
    }


if __name__ == "__main__":
    trainer, dataset_folder, out = sys.argv[1:]
    load = {"openpi": load_for_openpi, "groot": load_for_groot, "groot-n1.5": load_for_groot_n15}[trainer]
    np.savez(out, **load(Path(dataset_folder)))
