"""The shapes of a scene that simgate did not build, as triangles that can be drawn without the scene's engine.

A worker exports the scenery once, when it describes the task. A trace then needs only the poses of the bodies.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.errors import InputError, describe_error

# The signals of a trace that place an episode in its scenery. All but the first are the same at every tick.
BODY_POSES = "@body_poses"
"""The pose of each body in the world, (ticks, bodies, 7): its position in m, and then its quaternion as wxyz."""
ORIGIN = "@scenery.origin_m"
"""Where in the world the slot's own fixtures stood, such as its table, (ticks, 3)."""
VARIANT = "@scenery.variant"
CHECKSUM = "@scenery.checksum"

FIXED_TO_WORLD = -1
FIXED_TO_SLOT = -2

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Shape:
    """A mesh of one colour."""

    vertices_m: NDArray[np.float32]
    """(vertices, 3), in the frame of `body`."""
    faces: NDArray[np.int32]
    """(triangles, 3)."""
    body: int
    """An index into a trace's bodies, or FIXED_TO_WORLD, or FIXED_TO_SLOT."""
    colour: Colour | None = None
    """None if the scene gives it none."""
    variant: int | None = None
    """The variant of the assets that has this shape, or None if they all share it."""


@dataclass(frozen=True)
class Scenery:
    """All that there is to draw of a task, in each variant of its assets."""

    shapes: Sequence[Shape] = ()
    floor_heights_m: Sequence[float] = ()
    """The heights of the ground planes, which have no edge."""
    robot_body_count: int = 0
    """The robot's bodies come first in a trace, and its root is the very first."""
    checksum: int = 0
    """Tells whether a trace was recorded with these bodies, and on this terrain."""
    omitted: Sequence[str] = ()
    """The names of the things that move, and whose motion a trace does not have."""
    problem: str = ""
    """Why the task cannot be drawn, if it cannot."""

    def of_episode(self, trace: Mapping[str, NDArray[Any]]) -> "Scenery":
        """Return the shapes of the episode's variant, with its slot's fixtures placed in the world."""
        if self.problem:
            raise InputError(self.problem)
        if trace[CHECKSUM][0] != self.checksum:
            raise InputError(
                "The task's bodies or its terrain have changed since the episode ran. "
                "`simgate replay --again` runs it anew, and films that."
            )
        origin_m: Floats = trace[ORIGIN][0]
        shapes = [
            _fixed_to_world(shape, origin_m) if shape.body == FIXED_TO_SLOT else shape
            for shape in self.shapes
            if shape.variant in (None, trace[VARIANT][0])
        ]
        if not any(shape.body >= 0 for shape in shapes):
            raise InputError("None of the task's bodies has a visual or a collision shape.")
        return replace(self, shapes=shapes)

    def to_bytes(self) -> bytes:
        """Return it as a NumPy archive. An array that several shapes have is stored once."""
        arrays: dict[str, Any] = {}

        def store(values: NDArray[Any]) -> str:
            name = hashlib.sha256(values.tobytes()).hexdigest()
            arrays[name] = values
            return name

        shapes = [
            vars(shape) | {"vertices_m": store(shape.vertices_m), "faces": store(shape.faces)} for shape in self.shapes
        ]
        file = io.BytesIO()
        np.savez(file, contents=json.dumps(vars(self) | {"shapes": shapes}), **arrays)
        return file.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Scenery":
        """Read a file that has the result of `to_bytes`."""
        try:
            with np.load(path) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged. Delete it, to have it written anew.") from error
        contents = json.loads(arrays["contents"].item())
        shapes = [
            Shape(
                vertices_m=arrays[shape["vertices_m"]],
                faces=arrays[shape["faces"]],
                body=shape["body"],
                colour=shape["colour"] and tuple(shape["colour"]),
                variant=shape["variant"],
            )
            for shape in contents["shapes"]
        ]
        return cls(**contents | {"shapes": shapes})


def _fixed_to_world(shape: Shape, origin_m: Floats) -> Shape:
    return replace(shape, vertices_m=(shape.vertices_m + origin_m).astype(np.float32), body=FIXED_TO_WORLD)


@runtime_checkable
class ExportsScenery(Protocol):
    """An environment whose episodes are drawn from the poses of its bodies."""

    def export_scenery(self) -> Scenery:
        """Return the shapes of the scene."""


def save_scenery(env: ExportsScenery, path: Path) -> None:
    """Write the environment's scenery. If the export fails, write why, since the task can be gated without videos."""
    try:
        scenery = env.export_scenery()
    except Exception as error:
        scenery = Scenery(problem=f"The task's shapes could not be read: {describe_error(error)}")
    path.write_bytes(scenery.to_bytes())
