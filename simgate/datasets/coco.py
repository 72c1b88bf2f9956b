"""The detection labels, as COCO."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simgate.arrays import Bools
from simgate.datasets.features import CAMERA, boxes_of
from simgate.datasets.lerobot import LeRobotEpisode, WritePosition, png
from simgate.workspace.storage import write_atomic

FOLDER, FILE = "coco", "annotations.json"


class CocoWriter:
    """Each file of episodes leaves a piece, and the pieces are joined at the end."""

    def __init__(self, folder: Path, scratch: Path, things: Sequence[str], every: int) -> None:
        self._folder, self._scratch, self._things, self._every = folder / FOLDER, scratch, things, every
        kinds = [re.sub(r"(?<=\D)[-_]?\d+$", "", name) for name in things]
        self._categories = list(dict.fromkeys(kinds))
        self._category_of = [1 + self._categories.index(kind) for kind in kinds]

    def add(self, episodes: Sequence[LeRobotEpisode], place: WritePosition) -> None:
        images, annotations, index = [], [], place.frames
        shutil.rmtree(self._folder / (below := f"images/{place.files:06}"), ignore_errors=True)
        for number, episode in enumerate(episodes, place.episodes):
            for order, (view, labels) in enumerate(episode.labels.items()):
                boxes, (_, height, width) = boxes_of(labels[:: self._every], len(self._things)), labels.shape
                for tick, found in zip(range(0, episode.length, self._every), boxes, strict=True):
                    image, name = (
                        (index + tick) * len(episode.labels) + order + 1,
                        f"{below}/{number}-{tick}-{order}.png",
                    )
                    write_atomic(self._folder / name, png(episode.frames[CAMERA + view][tick]))
                    facts = {"episode_index": number, "frame_index": tick, "camera": view}
                    images.append({"id": image, "file_name": name, "width": width, "height": height, **facts})
                    for thing in np.flatnonzero(found[:, 2]).tolist():
                        mask = labels[tick] == thing + 1
                        annotations.append(
                            {
                                "id": image * len(self._things) + thing,
                                "image_id": image,
                                "category_id": self._category_of[thing],
                                "bbox": found[thing].astype(int).tolist(),
                                "area": int(mask.sum()),
                                "segmentation": {"size": [height, width], "counts": run_lengths(mask)},
                                "iscrowd": 0,
                            }
                        )
            index += episode.length
        for kind, rows in (("images", images), ("annotations", annotations)):
            write_atomic(self._piece(kind, place.files), json.dumps(rows, separators=(",", ":"))[1:-1].encode())

    def _piece(self, kind: str, number: int) -> Path:
        return self._scratch / f"{kind}-{number}"

    def finish(self, files: int, name: str) -> None:
        """`files` are those that had labels."""
        head = {
            "info": {"description": f"Synthetic images of the dataset {name}"},
            "licenses": [],
            "categories": [{"id": number, "name": kind} for number, kind in enumerate(self._categories, 1)],
        }
        with (self._folder / FILE).open("wb") as file:
            file.write(json.dumps(head)[:-1].encode())
            for kind in ("images", "annotations"):
                file.write(f', "{kind}": ['.encode())
                pieces = (self._piece(kind, number).read_bytes() for number in range(files))
                file.writelines(b"," * bool(place) + piece for place, piece in enumerate(filter(None, pieces)))
                file.write(b"]")
            file.write(b"}")
            file.flush()
            os.fsync(file.fileno())


def run_lengths(mask: Bools) -> list[int]:
    """Down each column in turn, and the first run is of pixels outside the mask."""
    flat = mask.ravel(order="F")
    lengths: list[int] = np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), len(flat)]).tolist()
    return lengths
