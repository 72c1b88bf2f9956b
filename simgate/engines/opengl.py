"""Choose the OpenGL back end that MuJoCo draws with. Only videos, and policies that use images, need one."""

import ctypes.util
import functools
import json
import os
from typing import IO

from simgate.errors import InputError

ADVICE = (
    "On Debian or Ubuntu, run `apt-get install libosmesa6`. "
    "With a GPU's driver, or libegl1, libegl-mesa0 and libgl1-mesa-dri, set MUJOCO_GL=egl."
)
_LIBRARIES = {"osmesa": "OSMesa", "egl": "EGL"}


class NoOpenGL(InputError):
    """MuJoCo has to draw, and this machine has no OpenGL that works."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"MuJoCo needs OpenGL to draw the camera, and {cause}. {ADVICE}")


def requested_backend() -> str:
    """Return the back end that MUJOCO_GL names.

    The default is OSMesa, which needs no display and draws the same pixels on any machine.
    """
    return os.environ.get("MUJOCO_GL", "").strip().lower() or "osmesa"


def checked_backend() -> str:
    """Return the requested back end, after checking that it is supported and installed."""
    name = requested_backend()
    if name not in _LIBRARIES:
        raise NoOpenGL(f"MUJOCO_GL is '{name}', where it takes osmesa or egl")
    if not _installed(_LIBRARIES[name]):
        raise NoOpenGL(f"lib{_LIBRARIES[name]} is not installed")
    return name


@functools.cache
def _installed(library: str) -> bool:
    return bool(ctypes.util.find_library(library))


def serve(question: bytes, answers: IO[str]) -> None:
    """Check that MuJoCo can start to draw in this interpreter, for `simgate doctor`."""
    try:
        import mujoco

        from simgate.engines.mujoco.viewer import Viewer

        model = mujoco.MjModel.from_xml_string("<mujoco><worldbody><camera/></worldbody></mujoco>")
        Viewer(model, width=8, height=8).close()
        answer = {"drew": f"MuJoCo draws with {checked_backend()}."}
    except (InputError, ImportError) as error:
        answer = {"error": f"{error} Only cameras and videos need it."}
    answers.write(json.dumps(answer) + "\n")
