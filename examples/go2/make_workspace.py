"""Make a workspace that gates three real walking policies. Their model and their weights are not ours.

Usage: python examples/go2/make_workspace.py FOLDER DATA PYTHON

DATA is a folder with RoboGauge's go2.xml and its TorchScript checkpoints (wty-yy/RoboGauge, MIT). PYTHON is an
interpreter that has NumPy, MuJoCo and torch, for the rollouts.
"""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"
CHECKPOINTS = {
    "cts": "go2_cts_max2_100k.pt",
    "moe": "go2_moe_cts_124k.pt",
    "moe-8": "go2_moe_cts_8experts_2cmd_100k.pt",
}


def main(root: Path, data: Path, python: Path) -> None:
    """Make the workspace at `root`, with rollouts that run in the interpreter `python`."""
    for name in ("go2.xml", *CHECKPOINTS.values()):
        if not (data / name).is_file():
            sys.exit(f"There is no {data / name}. Take it from wty-yy/RoboGauge.")
    subprocess.run([SIMGATE, "init", root, "--empty"], check=True)
    for name in ("tasks", "scenarios"):
        shutil.copytree(HERE / name, root / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(data / "go2.xml", root / "tasks" / "go2-walk" / "go2.xml")

    params = root / "params.yaml"
    params.write_text(params.read_text().replace("\n  python:", f"\n  python: {python}", 1))

    for name, file in CHECKPOINTS.items():
        folder = root / "checkpoints" / name
        folder.mkdir(parents=True)
        shutil.copyfile(data / file, folder / "policy.pt")
        shutil.copyfile(HERE / "manifest.yaml", folder / "manifest.yaml")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
