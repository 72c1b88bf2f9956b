"""A policy that uses images gets them as it expects them."""

import shutil

import numpy as np
import onnx
import pytest

from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy
from tests.support.paths import EXAMPLE
from tests.support.workspaces import write_scenario


def test_a_policy_that_looks_repeats_exactly_and_feels_the_camera_faults(workspace, simgate, opengl):
    shutil.copytree(EXAMPLE / "vision" / "by-sight", workspace.checkpoints / "by-sight")
    shutil.copy(EXAMPLE / "vision" / "scenarios" / "dim-cell.yaml", workspace.scenarios)
    write_scenario(workspace.root, "blue", faults={"colour": {"red": 0, "green": 0, "blue": 1}}, time_limit_s=3)
    one, other = (simgate("rollout", "--episodes", 3, "--no-cache", "--workers", n, "--batch", n) for n in (1, 2))
    assert [found["success"]["events"] for found in one["scenarios"]] == [0, 3] and one["digest"] == other["digest"]


@pytest.mark.parametrize(("shape", "axes"), [([96, 96, 3], [1, 2]), ([3, 96, 96], [2, 3])])
def test_an_onnx_model_gets_its_image_with_the_channels_where_it_wants_them(tmp_path, shape, axes):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        mean (float[N, {", ".join(map(str, shape))}] rgb, float[N, 2] obs) => (float[N, 5] actions) {{
            colour = ReduceMean <axes = {axes}, keepdims = 0> (rgb)
            actions = Concat <axis = 1> (colour, obs)
        }}""")
    onnx.save(model, tmp_path / "policy.onnx")
    spec = PolicySpec(
        "onnx", str(tmp_path), "policy.onnx", {"tool_yaw": 1, "part_yaw": 1}, 5, images={"rgb": (96, 96, 3)}
    )
    seen = {
        "rgb": np.full((2, 96, 96, 3), [255, 51, 0], np.uint8),
        "tool_yaw": np.ones((2, 1)),
        "part_yaw": np.zeros((2, 1)),
    }
    assert load_policy(spec).act(np.arange(2), seen) == pytest.approx(np.tile([1, 0.2, 0, 1, 0], (2, 1)), abs=1e-3)
