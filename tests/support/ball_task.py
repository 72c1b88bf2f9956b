"""The files of a tiny MuJoCo task with a camera and a reward, and of a scenario and a checkpoint for it."""

BALL = {
    "tasks/ball/ball.xml": """
        <mujoco><worldbody>
          <light pos="0 0 3"/><geom type="plane" size="2 2 0.1"/><camera name="top" pos="0 0 2"/>
          <body name="ball" pos="0 0 0.2"><freejoint/><geom size="0.2" mass="2" rgba="1 0 0 1"/></body>
        </worldbody></mujoco>
    """,
    "tasks/ball/ball.py": """
        class Ball:
            def __init__(self, model, data, rng):
                self.data = data
                data.qpos[0] = rng.uniform(-0.3, 0.3)
            def observe(self):
                return {"x": self.data.qpos[:1].copy()}
            def act(self, action):
                self.data.qfrc_applied[0] = action[0]
            def success(self):
                return True
            def reward(self):
                return -abs(self.data.qpos[0])
    """,
    "tasks/ball/task.yaml": {
        "kind": "mujoco",
        "model": "ball.xml",
        "entry": "ball.py:Ball",
        "period_s": 0.1,
        "time_limit_s": 1.0,
        "violation": "none",
        "action": {"size": 1},
        "objects": {"ball": "ball"},
        "cameras": {"top": [32, 48]},
    },
    "scenarios/heavy.yaml": {"id": "heavy", "task": "ball", "faults": {"payload": {"target": "ball", "mass_kg": 1.0}}},
    "checkpoints/still/p.py": "def act(seen):\n    return 0\n",
    "checkpoints/still/manifest.yaml": {"task": "ball", "kind": "python", "entry": "p.py:act", "observations": ["x"]},
}
