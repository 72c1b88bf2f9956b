"""A tiny MuJoCo task, in which a motor drives a cart along a rail beside a loose crate."""

from tests.support.workspaces import write_files

RAIL = """
    <mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody><light pos="0 0 3"/>
      <camera name="above" pos="0 1 2"/><geom name="ground" type="plane" size="9 9 1" friction="0.9" priority="2"/>
      <body name="cart" pos="0 0 1"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="2"/></body>
      <body name="crate" pos="0 1 0.1"><freejoint/><geom type="box" size=".1 .1 .1" mass="1" rgba="1 0 0 1"/></body>
    </worldbody><actuator><motor name="drive" joint="x" gear="4" ctrlrange="-1 1"/></actuator></mujoco>
"""
RIDE = """
    class Ride:
        def __init__(self, model, data, rng):
            self.data = data
            model.body("cart").mass += 0.5  # This must not pile up.

        def observe(self):
            return {"speed": self.data.qvel[:1], "crate": self.data.body("crate").xpos, "sent": [0.0]}

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return self.data.qvel[0] > 1
"""
MODEL = {
    "kind": "mujoco",
    "model": "rail.xml",
    "entry": "ride.py:Ride",
    "period_s": 0.05,
    "time_limit_s": 1.0,
    "violation": "none",
}


def model_task(workspace, model=RAIL, code=RIDE, **keys):
    """Write the task `ride`. `keys` override those of its task.yaml."""
    binding = MODEL | {"objects": {"cart": "cart", "crate": "crate"}, "last_action": "sent"} | keys
    write_files(workspace.root / "tasks" / "ride", {"task.yaml": binding, binding["model"]: model, "ride.py": code})
