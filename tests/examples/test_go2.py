"""The Go2 example runs its real checkpoints, which need the torch of Isaac Lab's environment."""

import subprocess
import sys

import mujoco
import numpy as np
import pytest

from tests.support.commands import command
from tests.support.paths import PROJECT

pytestmark = pytest.mark.isaac
HOME = np.array([0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5])


def plain_tracking_error(folder, checkpoint):
    """Walk for 10 s at 0.8 m/s with nothing of simgate's, and return the mean error of the forward speed."""
    import torch

    spec = mujoco.MjSpec.from_file(str(folder / "tasks/go2-walk/go2.xml"))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[2], data.qpos[7:] = 0.35, HOME
    policy = torch.jit.load(folder / "checkpoints" / checkpoint / "policy.pt")
    axes, action, errors = data.body("base_link").xmat.reshape(3, 3), np.zeros(12), []
    for _ in range(500):
        mujoco.mj_forward(model, data)
        errors.append(abs(data.qvel[:3] @ axes[:, 0] - 0.8))
        seen = np.hstack(
            [0.25 * data.qvel[3:6], -axes[2], [1.6, 0, 0], data.qpos[7:] - HOME, 0.05 * data.qvel[6:], action]
        )
        with torch.no_grad():
            answer = policy(torch.tensor(seen[None], dtype=torch.float32))
        action = (answer[0] if isinstance(answer, tuple) else answer).numpy()[0]
        for _ in range(10):
            data.ctrl = 20 * (HOME + 0.25 * action - data.qpos[7:]) - 0.5 * data.qvel[6:]
            mujoco.mj_step(model, data)
    return np.mean(errors)


def test_compare_gives_the_tracking_errors_of_a_plain_script_and_every_scenario_runs(tmp_path, public_data):
    root, example = tmp_path / "go2", PROJECT / "examples" / "go2"
    make = [sys.executable, example / "make_workspace.py", root, public_data / "policies/go2", sys.executable]
    subprocess.run(make, check=True)
    differences = command(root, "compare", "cts", "moe", "--scenario", "flat", "--episodes", 2)["differences"]
    [tracking] = (row for row in differences if row["measure"] == "tracking_error")
    plain = [plain_tracking_error(root, name) for name in ("cts", "moe")]
    assert [tracking["a"], tracking["b"]] == pytest.approx(plain, abs=0.004) and tracking["winner"] == "b"
    walked = command(root, "rollout", "--checkpoint", "moe", "--episodes", 1, "--workers", 1)
    assert (walked["episodes"], walked["errors"]) == (8, 0) and walked["successes"] >= 6
