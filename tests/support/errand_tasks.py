"""Three small Gymnasium tasks in one binding, and a checkpoint that tells them apart by their instructions."""

from tests.support.workspaces import set_params, write_files

ERRAND = """
    import gymnasium, numpy as np
    from gymnasium import spaces

    class Errand(gymnasium.Env):
        dt = 0.1

        def __init__(self, goal, clutter=1, actions=2):
            self.goal = np.array(goal)
            self.clutter = clutter
            self.action_space = spaces.Box(-1, 1, (actions,))
            self.observation_space = spaces.Dict(
                clutter=spaces.Box(-9, 9, (clutter,)),
                hand=spaces.Box(-9, 9, (2,)),
                lamp=spaces.Box(-9, 9, (1,)),
                top=spaces.Box(0, 255, (48, 64, 3), np.uint8),
            )

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.hand = self.np_random.uniform(-0.01, 0.01, 2)
            self.ticks = 0
            return self._seen(), {"order": "Set off"}

        def step(self, action):
            self.hand = self.hand + 0.1 * np.asarray(action)[:2]
            self.ticks += 1
            info = {"there": self.hand @ self.goal > 0.75, "order": "Set off" if self.ticks < 2 else "Go on"}
            return self._seen(), 1.0, False, False, info

        def _seen(self):
            picture = np.zeros((48, 64, 3), np.uint8) + np.uint8([200, 20 * self.ticks, 40])
            column, row = np.rint([28, 20] + 20 * self.hand).astype(int)
            picture[row : row + 8, column : column + 8] = 255
            return {"clutter": np.full(self.clutter, 7.0), "hand": self.hand, "lamp": [self.ticks], "top": picture}

    gymnasium.register("Errand-v0", Errand, max_episode_steps=10)
"""
LISTENER = """
    MOVES = {"left": [-1, 0], "right": [1, 0], "up": [0, 1]}

    def act(seen):
        return next((move for word, move in MOVES.items() if word in seen["instruction"]), [0, 0])
"""
MOVES = {"go-left": [-1, 0], "go-right": [1, 0], "go-up": [0, 1]}
WORDINGS = {"go-left": ["Go left", "Head left, s'il vous plaît"], "go-right": ["Go right"], "go-up": ["Go up"]}


def write_errands(workspace, **overrides):
    """Write the binding `errands`, a scenario `plain` of all its tasks, and the checkpoint `listener`.

    Each keyword has further keys for one task, as in `go_up={"arguments": ...}`.
    """
    tasks = {
        name: {"arguments": {"goal": move}, "instruction": WORDINGS[name]} | overrides.get(name.replace("-", "_"), {})
        for name, move in MOVES.items()
    }
    binding = {
        "kind": "gymnasium",
        "id": "Errand-v0",
        "import": "our_errand",
        "success": "info.there",
        "violation": "none",
        "expert": "listener.py:act",
        "observations": {"clutter": "m", "hand": "m", "lamp": "s"},
        "action": {"mode": "delta"},
        "tasks": tasks,
    }
    manifest = {
        "kind": "python",
        "entry": "listener.py:act",
        "observations": ["hand", "lamp", "instruction"],
        "tasks": {name: {} for name in MOVES},
    }
    files = {
        "our_errand.py": ERRAND,
        "tasks/errands/task.yaml": binding,
        "tasks/errands/listener.py": LISTENER,
        "scenarios/plain.yaml": {"id": "plain", "task": "errands"},
        "checkpoints/listener/listener.py": LISTENER,
        "checkpoints/listener/manifest.yaml": manifest,
    }
    write_files(workspace.root, files)
    set_params(workspace.root, rollout__workers=1)
