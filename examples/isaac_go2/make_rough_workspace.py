"""Make a workspace that runs a real walking policy on Isaac Lab's stock rough terrain, with no remote asset.

Usage: python examples/isaac_go2/make_rough_workspace.py FOLDER DATA

Run it with an interpreter that has simgate and Isaac Lab. DATA is a folder with RoboGauge's go2.xml and its
TorchScript checkpoints (wty-yy/RoboGauge, MIT). The model and the weights are not ours.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import mujoco_usd_converter
import torch

HERE = Path(__file__).parent
SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"
CHECKPOINT = "go2_cts_max2_100k.pt"
LEGS = ("FL", "FR", "RL", "RR")


class OnStockObservations(torch.nn.Module):  # type: ignore[misc]
    """A RoboGauge policy that takes the stock task's observations.

    The policy is blind, so it gets neither the height scan nor the base's linear velocity. Its home pose and its action
    scale are the stock task's. Newton keeps the joints in the model's order, which is also the policy's.
    """

    def __init__(self, policy: torch.nn.Module) -> None:
        super().__init__()
        self.policy = policy
        angular_velocity = [0.25] * 3
        gravity = [1.0] * 3
        command = [2.0, 2.0, 0.25]
        joint_angles = [1.0] * 12
        joint_velocities = [0.05] * 12
        last_action = [1.0] * 12
        scales = angular_velocity + gravity + command + joint_angles + joint_velocities + last_action
        self.scales = torch.nn.Buffer(torch.tensor(scales))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        """Return the action. The linear velocity is the first 3 observations, and the height scan starts at 48."""
        action: torch.Tensor = self.policy(observations[:, 3:48] * self.scales)
        return action

    @torch.jit.export  # type: ignore[untyped-decorator]
    def reset(self) -> None:
        """Clear the history that the policy keeps."""
        self.policy.reset()


def convert_model(mjcf_file: Path, usd_folder: Path) -> None:
    """Convert the model to USD, with the bodies that the stock task looks for: `base`, and a foot on each leg."""
    tree = ElementTree.parse(mjcf_file)
    model = tree.getroot()
    for section in (*model.findall("actuator"), *model.findall("sensor")):  # The task brings its own.
        model.remove(section)

    bodies = {body.get("name"): body for body in model.iter("body")}
    geoms = {geom.get("name"): geom for geom in model.iter("geom")}
    bodies["base_link"].set("name", "base")
    for leg in LEGS:
        # A foot's sphere is part of the calf, and its body is an empty frame. A body in USD needs a mass.
        foot = bodies[f"{leg}_foot"]
        sphere = geoms[leg]
        bodies[f"{leg}_calf"].remove(sphere)
        sphere.set("pos", "-0.002 0 0")
        foot.append(sphere)
        ElementTree.SubElement(foot, "inertial", pos="0 0 0", mass="0.001", diaginertia="1e-6 1e-6 1e-6")

    with tempfile.TemporaryDirectory() as scratch:
        edited_file = Path(scratch) / "go2.xml"
        tree.write(edited_file)
        mujoco_usd_converter.Converter(scene=False).convert(str(edited_file), str(usd_folder))


def main(root: Path, data: Path) -> None:
    """Make the workspace at `root`."""
    for name in ("go2.xml", CHECKPOINT):
        if not (data / name).is_file():
            sys.exit(f"There is no {data / name}. Take it from wty-yy/RoboGauge.")
    subprocess.run([SIMGATE, "init", root, "--empty"], check=True)
    for name in ("tasks", "scenarios"):
        shutil.copytree(HERE / name, root / name, dirs_exist_ok=True)
    convert_model(data / "go2.xml", root / "tasks" / "go2-rough" / "go2")

    # The copy has other bytes and the same behaviour, so a comparison of the two must show no difference.
    policy = torch.jit.script(OnStockObservations(torch.jit.load(data / CHECKPOINT)))
    for name in ("cts", "copy"):
        folder = root / "checkpoints" / name
        folder.mkdir(parents=True)
        torch.jit.save(policy, folder / "policy.pt", _extra_files={"name": name})
        shutil.copyfile(HERE / "manifest.yaml", folder / "manifest.yaml")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
