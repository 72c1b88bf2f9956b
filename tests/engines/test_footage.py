"""Videos are drawn in a worker, and one that fails costs nothing else."""

import sys

import av
import numpy as np
import pytest

from tests.support.pole_team import TASK, Team, policy_files
from tests.support.sled_task import CODE, cruise_control, write_sled
from tests.support.workspaces import write_files

LAMP = """
    import gymnasium, numpy as np

    class Lamp(gymnasium.Env):
        metadata = {"render_modes": ["rgb_array"]}
        observation_space = action_space = gymnasium.spaces.Box(0, 255, (1,))
        dt = 0.1

        def __init__(self, render_mode=None):
            self.level = 0.0

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.level = self.np_random.uniform(0, 1)
            return np.array([self.level]), {}

        def step(self, action):
            self.level += action[0]
            return np.array([self.level]), 0.0, False, False, {}

        def render(self):
            return np.full((30, 40, 3), self.level, np.uint8)

    gymnasium.register("Lamp-v0", Lamp)
"""


def frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_a_gymnasium_task_draws_its_own_video_from_the_actions_that_reached_it(workspace, simgate):
    task = TASK | {"id": "Lamp-v0", "import": "lamp", "time_limit_s": 0.4, "observations": {"level": 1}}
    late = {"id": "late", "task": "lamp", "faults": {"command_latency": {"seconds": 0.1}}}
    policy = policy_files("up", "def act(seen):\n    return [50.0]\n", "lamp", "level")
    write_files(workspace.root, {"tasks/lamp.yaml": task, "tasks/lamp.py": LAMP, "scenarios/late.yaml": late, **policy})
    levels = [frame[240, 320, 0] for frame in frames(simgate("replay", "late:0")["video"])]
    assert np.array(levels, float) == pytest.approx([0, 0, 50, 100, 150], abs=4)


@pytest.mark.slow
def test_a_model_is_filmed_in_a_worker_and_a_failure_there_costs_no_verdict(workspace, simgate, opengl):
    team = Team(workspace.root, simgate)
    only_in_workers = "\n    import sys\n    assert 'polars' not in sys.modules\n"
    write_sled(team.root, code=only_in_workers + CODE)
    steep = {"id": "steep", "task": "sled", "episodes": 2, "faults": {"slope": {"angle_rad": 0.7}}}
    team.write({**cruise_control("firm", 5), "scenarios/steep.yaml": steep})
    team.set(gate__probes__episodes=0, rollout__python=sys.executable)
    assert np.ptp(frames(simgate("replay", "steep:0")["video"])[-1][40:]) > 25

    cannot_be_filmed = "\n    import os, sys\n    if 'simgate.engines.footage' in sys.modules:\n        os._exit(3)\n"
    write_sled(team.root, code=cannot_be_filmed + CODE)
    assert team.run("firm").verdict == "insufficient"
    assert "There is no video" in workspace.results.report.read_text()
