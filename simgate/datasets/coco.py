"""Write a dataset's boxes and masks in the COCO format."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools
from simgate.datasets.features import CAMERA, bounding_boxes
from simgate.datasets.lerobot import LeRobotEpisode, WritePosition, encode_png
from simgate.workspace.storage import write_atomic

_FOLDER = "coco"
_ANNOTATIONS_FILE = "annotations.json"


class CocoWriter:
    """Writes an image and its labels for one frame in `every`.

    Each file of episodes leaves fragments of JSON in `scratch`, and `finish` joins them. Objects whose names differ
    only by a final number share a category.
    """

    def __init__(self, folder: Path, scratch: Path, objects: Sequence[str], every: int) -> None:
        self._folder = folder / _FOLDER
        self._scratch = scratch
        self._object_count = len(objects)
        self._every = every
        object_categories = [re.sub(r"(?<=\D)[-_]?\d+$", "", name) for name in objects]
        self._categories = list(dict.fromkeys(object_categories))
        self._category_ids = [1 + self._categories.index(category) for category in object_categories]

    def add(self, episodes: Sequence[LeRobotEpisode], position: WritePosition) -> None:
        """Write the images and labels of one file of episodes, which starts at `position` in the dataset."""
        image_folder = f"images/{position.files:06}"
        shutil.rmtree(self._folder / image_folder, ignore_errors=True)
        images: list[dict[str, object]] = []
        annotations: list[dict[str, object]] = []
        first_frame = position.frames
        for episode_index, episode in enumerate(episodes, position.episodes):
            ticks = range(0, episode.length, self._every)
            for view_index, (view, labels) in enumerate(episode.labels.items()):
                boxes = bounding_boxes(labels[:: self._every], self._object_count)
                _, height, width = labels.shape
                for tick, frame_boxes in zip(ticks, boxes, strict=True):
                    image_id = (first_frame + tick) * len(episode.labels) + view_index + 1
                    file_name = f"{image_folder}/{episode_index}-{tick}-{view_index}.png"
                    write_atomic(self._folder / file_name, encode_png(episode.frames[CAMERA + view][tick]))
                    images.append(
                        {
                            "id": image_id,
                            "file_name": file_name,
                            "width": width,
                            "height": height,
                            "episode_index": episode_index,
                            "frame_index": tick,
                            "camera": view,
                        }
                    )
                    annotations.extend(self._annotate(image_id, labels[tick], frame_boxes))
            first_frame += episode.length
        self._write_fragment("images", position.files, images)
        self._write_fragment("annotations", position.files, annotations)

    def finish(self, file_count: int, dataset_name: str) -> None:
        """Join the fragments into annotations.json. `file_count` counts only the files of episodes that had labels."""
        header = {
            "info": {"description": f"Synthetic images of the dataset {dataset_name}"},
            "licenses": [],
            "categories": [{"id": number, "name": name} for number, name in enumerate(self._categories, 1)],
        }
        with (self._folder / _ANNOTATIONS_FILE).open("wb") as file:
            file.write(json.dumps(header).removesuffix("}").encode())
            for section in ("images", "annotations"):
                file.write(f', "{section}": ['.encode())
                self._join_fragments(section, file_count, file)
                file.write(b"]")
            file.write(b"}")
            file.flush()
            os.fsync(file.fileno())

    def _annotate(
        self, image_id: int, labels: NDArray[np.uint8], boxes: NDArray[np.float32]
    ) -> Iterator[dict[str, object]]:
        """Yield an annotation for each object that is visible in one frame."""
        box_widths = boxes[:, 2]
        for object_index in np.flatnonzero(box_widths).tolist():
            mask = labels == object_index + 1
            yield {
                "id": image_id * self._object_count + object_index,
                "image_id": image_id,
                "category_id": self._category_ids[object_index],
                "bbox": boxes[object_index].astype(int).tolist(),
                "area": int(mask.sum()),
                "segmentation": {"size": list(mask.shape), "counts": run_lengths(mask)},
                "iscrowd": 0,
            }

    def _fragment_path(self, section: str, file_number: int) -> Path:
        return self._scratch / f"{section}-{file_number}"

    def _write_fragment(self, section: str, file_number: int, rows: list[dict[str, object]]) -> None:
        without_brackets = json.dumps(rows, separators=(",", ":"))[1:-1]
        write_atomic(self._fragment_path(section, file_number), without_brackets.encode())

    def _join_fragments(self, section: str, file_count: int, output: BinaryIO) -> None:
        separator = b""
        for file_number in range(file_count):
            fragment = self._fragment_path(section, file_number).read_bytes()
            if fragment:
                output.write(separator + fragment)
                separator = b","


def run_lengths(mask: Bools) -> list[int]:
    """Return the mask's run-length encoding. It goes down each column in turn, and starts outside the mask."""
    pixels = mask.ravel(order="F")
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    lengths: list[int] = np.diff([0, *changes, len(pixels)]).tolist()
    return lengths
