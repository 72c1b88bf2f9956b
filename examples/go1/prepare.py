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
PUBLIC = Path(os.environ.get("SIMGATE_PUBLIC_DATA", HERE.parents[2] / "shared" / "data"))
XMLS = "mujoco_playground/_src/locomotion/go1/xmls"


def fetch_model(folder: Path) -> None:
    """The meshes are only for show, and lie in another repository, so they are taken out."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        pip = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--only-binary=:all:",
            "--dest",
            scratch,
        ]
        subprocess.run([*pip, "playground==0.2.0"], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for name in ("scene_mjx_feetonly_flat_terrain.xml", "go1_mjx_feetonly.xml", "sensor_feet.xml"):
                model = ElementTree.fromstring(wheel.read(f"{XMLS}/{name}"))
                for parent in model.iter():
                    parent[:] = [child for child in parent if child.tag != "mesh" and "mesh" not in child.attrib]
                (folder / name).write_bytes(ElementTree.tostring(model))


def main(root: Path, policy: Path) -> None:
    if not policy.is_file():
        sys.exit(
            f"There is no {policy}. Take go1_policy.onnx from google-deepmind/mujoco_playground, and name it here."
        )
    subprocess.run([SIMGATE, "init", root, "--empty"], check=True)
    for name in ("tasks", "scenarios"):
        shutil.copytree(HERE / name, root / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    fetch_model(root / "tasks" / "go1-walk" / "model")
    add = [
        "checkpoints",
        "add",
        str(policy),
        "--name",
        "playground",
        "--manifest",
        str(HERE.resolve() / "manifest.yaml"),
    ]
    subprocess.run([SIMGATE, *add], cwd=root, check=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(
        Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else PUBLIC / "policies/go1/go1_policy.onnx").resolve()
    )
