"""A small Gymnasium task whose mission is a text, and policies that listen to it or do not."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

GYM_ID = "Errand-v0"
KEYS = {"period_s": 0.1, "success": "info.fetched", "success_for_s": 0, "violation": "none"}
_SIDES = {"red": -1.0, "blue": 1.0}


class Errand(gymnasium.Env):
    """A robot on a line fetches the red ball on its left or the blue one on its right.

    With `changes_at`, the mission changes to the other ball at that step.
    """

    def __init__(self, changes_at=None):
        self.observation_space = spaces.Dict({"position": spaces.Box(-2, 2, (1,)), "mission": spaces.Text(40)})
        self.action_space = spaces.Box(-1, 1, (1,))
        self._changes_at = changes_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.colour = str(self.np_random.choice(list(_SIDES)))
        self._position = self.np_random.uniform(-0.1, 0.1)
        self._steps = 0
        return self._observe()

    def step(self, action):
        self._steps += 1
        if self._steps == self._changes_at:
            self.colour = "red" if self.colour == "blue" else "blue"
        self._position += 0.25 * float(action[0])
        observation, info = self._observe()
        return observation, 0.0, abs(self._position) > 1, False, info

    def _observe(self):
        advance = self._position * _SIDES[self.colour]
        info = {"set_off": advance > 0.3, "near": advance > 0.7, "fetched": advance > 1, "wrong_ball": advance < -1}
        observation = {"position": np.array([self._position], np.float32), "mission": f"fetch the {self.colour} ball"}
        return observation, info | {"order": self.colour.upper()}


if GYM_ID not in gymnasium.registry:
    gymnasium.register(GYM_ID, Errand, max_episode_steps=30)

LISTENER = """
    def act(observations):
        words = observations["instruction"].lower().split()
        return [("blue" in words) - ("red" in words)]
"""


def listener(observations):
    """Go to the ball that the instruction names, and stand still if it names none."""
    words = observations["instruction"].lower().split()
    return [("blue" in words) - ("red" in words)]


def write_errand(root, name="errand", **keys):
    """Bind the task in a workspace, with a scenario of its name."""
    bridge = f"import sys\nsys.path.append({str(PROJECT)!r})\nimport tests.support.errands\n"
    binding = {"kind": "gymnasium", "id": GYM_ID, "import": "errand_module", **KEYS, **keys}
    scenario = {"id": name, "task": name}
    write_files(root, {"errand_module.py": bridge, f"tasks/{name}.yaml": binding, f"scenarios/{name}.yaml": scenario})


def write_listener(root, name="listener", source=LISTENER, **keys):
    """Add a Python checkpoint that takes the position and the instruction."""
    manifest = {"kind": "python", "entry": "policy.py:act", "observations": ["position", "instruction"]}
    manifest |= keys if "tasks" in keys else {"task": "errand", **keys}
    write_files(root, {f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest})
