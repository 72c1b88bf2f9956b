"""A task of one tick whose rate of violations is known: it has one if a normal parameter is far out on either side."""

from scipy import stats

from tests.support.workspaces import UNILLUSTRATED, set_params, write_files

RATE = 1e-4
HALF_LANE = float(stats.norm.isf(RATE / 2))
NORMAL = {"normal": {"mean": 0, "std": 1, "low": -9, "high": 9}}
CODE = f"""
    class Lane:
        def __init__(self, model, data, rng, parameters):
            self.drift = parameters["drift"]
            data.qpos[0] = rng.uniform()
            if parameters["wind"] == 9:
                raise RuntimeError("the scene blew away")

        def observe(self):
            return dict(drift=[self.drift])

        def act(self, action):
            self.action = action

        def success(self):
            return hasattr(self, "action") and self.action[0] > 0.5

        def violation(self):
            return abs(self.drift) > {HALF_LANE}

        def metrics(self):
            return dict(off_line=abs(self.drift))
"""
MODEL = """
    <mujoco><size memory="64K"/><option timestep="0.05"/>
      <worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/></body></worldbody>
      <actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
    </mujoco>
"""


def write_lane_scenario(root, **keys):
    """Write the scenario `windy`."""
    scenario = {"id": "windy", "task": "lane", "parameters": {"drift": NORMAL, "wind": NORMAL}, "episodes": 64}
    write_files(root, {"scenarios/windy.yaml": scenario | keys})


def write_lane_workspace(root):
    """Write the task `lane`, its scenario `windy`, and the checkpoint `steady`."""
    binding = {
        "kind": "mujoco",
        "model": "lane.xml",
        "entry": "lane.py:Lane",
        "period_s": 0.05,
        "time_limit_s": 0.05,
        "parameters": {name: {"default": 0, "range": [-9, 9]} for name in ("drift", "wind")},
        "metrics": {"off_line": {"reduce": "max", "range": [0, 10], "better": "lower"}},
    }
    manifest = {"task": "lane", "kind": "python", "entry": "policy.py:act", "observations": ["drift"]}
    files = {
        "tasks/lane/task.yaml": binding,
        "tasks/lane/lane.xml": MODEL,
        "tasks/lane/lane.py": CODE,
        "checkpoints/steady/policy.py": "def act(observations):\n    return [1.0]\n",
        "checkpoints/steady/manifest.yaml": manifest,
    }
    write_files(root, files)
    write_lane_scenario(root)
    set_params(root, gate__probes__episodes=0, **UNILLUSTRATED)
