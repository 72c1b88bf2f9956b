"""Make a workspace that gates a real humanoid policy, with a fault from a plug-in. Its model and weights are not ours.

Usage: python examples/t1/make_workspace.py FOLDER DATA

DATA is a folder with t1_policy.onnx and the T1's model files, of google-deepmind/mujoco_playground (Apache-2.0).
"""

import shutil
import sys
from pathlib import Path

import simgate

HERE = Path(__file__).parent
MODEL_FILES = ("scene_mjx_feetonly_flat_terrain.xml", "t1_mjx_feetonly.xml", "sensor.xml")


def main(root: Path, data: Path) -> None:
    """Make the workspace at `root`, with the policy as its checkpoint `playground`."""
    for name in ("t1_policy.onnx", *MODEL_FILES):
        if not (data / name).is_file():
            sys.exit(f"There is no {data / name}. Take it from google-deepmind/mujoco_playground.")
    simgate.Workspace.init(root, empty=True)
    for name in ("tasks", "scenarios", "plugins"):
        shutil.copytree(HERE / name, root / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))

    model = root / "tasks" / "t1-walk" / "model"
    model.mkdir()
    for name in MODEL_FILES:
        shutil.copyfile(data / name, model / name)

    checkpoint = root / "checkpoints" / "playground"
    checkpoint.mkdir(parents=True)
    shutil.copyfile(data / "t1_policy.onnx", checkpoint / "policy.onnx")
    shutil.copyfile(HERE / "manifest.yaml", checkpoint / "manifest.yaml")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
