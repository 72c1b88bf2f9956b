"""A task whose physics can be worked out by hand: a sled that a thruster drives along the floor."""

from tests.support.workspaces import write_files

MODEL = """
    <mujoco>
      <option timestep="0.004" cone="elliptic" impratio="10"/>
      <default><geom friction="0.5" {collides}/></default>
      <worldbody>
        <geom name="floor" type="plane" size="5 5 0.1"/>
        <body name="sled" pos="0 0 0.02">
          <freejoint/>
          <geom name="runner" type="box" size="0.2 0.1 0.02" mass="2"/>
          <site name="thruster"/>
        </body>
      </worldbody>
      <contact>{pairs}</contact>
      <actuator><motor name="thrust" site="thruster" gear="1 0 0 0 0 0"/></actuator>
      <sensor><contact name="grounded" geom1="runner" geom2="floor" data="found"/></sensor>
    </mujoco>
"""
CODE = """
    class Sled:
        def __init__(self, model, data, rng, parameters):
            self.data, self.floor, self.parameters = data, model.geom("floor").id, parameters
            data.qpos[:3] = parameters["start_m"], rng.uniform(-0.01, 0.01), parameters["height_m"]
            data.qvel[0] = parameters["launch_m_s"]

        def observe(self):
            on_floor = [(self.data.contact.geom == self.floor).any(), self.data.sensor("grounded").data[0] > 0]
            return {
                "place": self.data.qpos[:3],
                "speed": self.data.qvel[:1],
                "command": [self.parameters["speed_m_s"]],
                "on_floor": on_floor,
            }

        def act(self, action):
            self.data.ctrl = action

        def metrics(self):
            return {"x_m": self.data.qpos[0], "lag": abs(self.data.qvel[0] - self.parameters["speed_m_s"])}

        def success(self):
            return self.data.qpos[0] > 0.1
"""
BINDING = {
    "kind": "mujoco",
    "model": "sled.xml",
    "entry": "task.py:Sled",
    "period_s": 0.04,
    "time_limit_s": 1,
    "violation": "none",
    "objects": {"sled": "sled"},
    "parameters": {
        "speed_m_s": {"default": 0.5, "range": [0, 2], "harder": "higher"},
        "launch_m_s": {"default": 0, "range": [0, 5]},
        "start_m": {"default": 0, "range": [0, 5]},
        "height_m": {"default": 0.02, "range": [0, 1]},
    },
    "metrics": {"lag": {"range": [0, 0.6], "better": "lower", "unit": "m/s"}},
}


def write_sled(root, by_pairs=False, code=CODE, **keys):
    """Write the task `sled`. `keys` override those of its task.yaml.

    With `by_pairs`, it touches the floor only through an explicit pair, as many humanoids' feet do.
    """
    model = MODEL.format(
        collides='contype="0" conaffinity="0"' if by_pairs else "",
        pairs='<pair geom1="runner" geom2="floor" friction="0.5 0.5"/>' if by_pairs else "",
    )
    files = {"sled.xml": model, "task.py": code, "task.yaml": BINDING | keys}
    write_files(root, {f"tasks/sled/{name}": content for name, content in files.items()})


def cruise_control(name, gain):
    """Return the files of a checkpoint whose steady lag is the friction's 9.81 N over its gain."""
    source = f"def act(seen):\n    return {gain} * (seen['command'] - seen['speed'])\n"
    manifest = {"task": "sled", "kind": "python", "entry": "policy.py:act", "observations": ["speed", "command"]}
    return {f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest}
