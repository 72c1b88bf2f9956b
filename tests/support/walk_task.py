"""A tiny Gymnasium task, in which a point walks along a line."""

from tests.support.workspaces import write_files

WALK = """
    import gymnasium, numpy as np
    from gymnasium import spaces

    class Walk(gymnasium.Env):
        dt = 0.1
        observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), pixels=spaces.Box(0, 255, (6, 10, 3), np.uint8))
        action_space = spaces.Discrete(5, start=-2)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.uniform(-0.01, 0.01, 2)
            return self._seen(), {}

        def step(self, action):
            assert self.action_space.contains(action)
            self.x[0] += 0.1 * action
            if self.x[0] < -1.05:
                raise OverflowError("off the map")
            return self._seen(), 1.0, self.x[0] > 1.45, False, {"cost": {"edge": self.x[0] > 0.95}}

        def _seen(self):
            return {"x": self.x.copy(), "pixels": np.full((6, 10, 3), 100 + round(10 * self.x[0]) * 5, np.uint8)}

    gymnasium.register("Walk-v0", Walk, max_episode_steps=8)
"""
GYM = {
    "kind": "gymnasium",
    "id": "Walk-v0",
    "import": "our_walk",
    "success": {"signal": "x.0", "above": 0.45},
    "violation": "info.cost.edge",
}


def gym_task(workspace, source="def act(seen):\n    return 1\n", **keys):
    """Write the task `walk`, its scenario `a`, and a checkpoint `p` with this source. `keys` override the task's."""
    files = {
        "our_walk.py": WALK,
        "tasks/walk.yaml": GYM | keys,
        "scenarios/a.yaml": {"id": "a", "task": "walk"},
        "checkpoints/p/p.py": source,
        "checkpoints/p/manifest.yaml": {"task": "walk", "kind": "python", "entry": "p.py:act", "observations": ["x"]},
    }
    write_files(workspace.root, files)
