"""Make a workspace that gates a real walking policy. Its model and its weights are fetched, and are not ours.

Usage: python examples/go1/prepare.py FOLDER [POLICY.onnx]

The model is MuJoCo Playground's (Google DeepMind, Apache-2.0), from its `playground` package. The policy is that
project's go1_policy.onnx. By default it is looked for in policies/go1 of the public data.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"
PUBLIC_DATA = Path(os.environ.get("SIMGATE_PUBLIC_DATA", HERE.parents[2] / "shared" / "data"))
DEFAULT_POLICY = PUBLIC_DATA / "policies/go1/go1_policy.onnx"
MODEL_FOLDER_IN_WHEEL = "mujoco_playground/_src/locomotion/go1/xmls"
MODEL_FILES = ("scene_mjx_feetonly_flat_terrain.xml", "go1_mjx_feetonly.xml", "sensor_feet.xml")


def fetch_model(folder: Path) -> None:
    """Download the `playground` wheel, and write the Go1's model files into a new folder."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, "playground==0.2.0"], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for name in MODEL_FILES:
                xml = wheel.read(f"{MODEL_FOLDER_IN_WHEEL}/{name}")
                (folder / name).write_bytes(_without_meshes(xml))


def _without_meshes(xml: bytes) -> bytes:
    """Remove the meshes from a model. They are only for show, and their files are in another repository."""
    model = ElementTree.fromstring(xml)
    for parent in model.iter():
        parent[:] = [child for child in parent if child.tag != "mesh" and "mesh" not in child.attrib]
    return bytes(ElementTree.tostring(model))


def main(root: Path, policy: Path) -> None:
    """Make the workspace at `root`, with the policy as its checkpoint `playground`."""
    if not policy.is_file():
        sys.exit(
            f"There is no {policy}. Take go1_policy.onnx from google-deepmind/mujoco_playground, and name it here."
        )
    subprocess.run([SIMGATE, "init", root, "--empty"], check=True)
    for name in ("tasks", "scenarios"):
        shutil.copytree(HERE / name, root / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    fetch_model(root / "tasks" / "go1-walk" / "model")

    manifest = HERE.resolve() / "manifest.yaml"
    subprocess.run(
        [SIMGATE, "checkpoints", "add", policy, "--name", "playground", "--manifest", manifest], cwd=root, check=True
    )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    policy_file = Path(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_POLICY
    main(Path(sys.argv[1]), policy_file.resolve())
