"""One small bench, written in each of the ways that a task can be. Its physics can be worked out by hand.

An arm turns about the vertical under a servo. A part lies on the robot's deck, and a crate and a ball on the floor.
"""

import textwrap

from tests.support.workspaces import write_files

STIFFNESS = 10.0
DAMPING = 2.0
EFFORT = 20.0
INERTIA = 0.105
CRATE_KG = 1.0
FRICTION = 0.5
HALF_M = 0.05
PERIOD_S = 0.04

SHARED = f'''
STIFFNESS, DAMPING, EFFORT = {STIFFNESS}, {DAMPING}, {EFFORT}
ROBOT = """
    <body name="robot">
      <geom type="box" size="0.3 0.3 0.05" pos="0 -0.6 0.06" mass="5"/>
      <body name="arm" pos="0 0 0.3">
        <joint name="turn" axis="0 0 1" range="-3 3" armature="0.05"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.4 0 0" mass="1"/>
      </body>
    </body>"""
GEOMS = {{
    "crate": '<geom type="box" size="0.05 0.05 0.05" mass="1" friction="{FRICTION}" rgba="0.9 0.05 0.05 1"/>',
    "ball": '<geom type="sphere" size="0.05" mass="1" friction="{FRICTION}" rgba="0.1 0.7 0.1 1"/>',
    "part": '<geom type="box" size="0.02 0.02 0.02" mass="0.2" friction="{FRICTION}"/>',
}}
SPOTS = {{"crate": (-1.0, 0.0, 0.05), "ball": (-2.0, 0.0, 0.05), "part": (0.0, -0.6, 0.13)}}
EYE, AIM = (-0.9, -0.4, 0.4), (-0.92, 0.0, 0.0)
'''
_FREE_BODIES = "".join(
    f'<body name="{name}" pos="{spot}"><freejoint/>{inertial}{{{name}}}</body>'
    for name, spot, inertial in (
        ("crate", "-1 0 0.05", ""),
        ("ball", "-2 0 0.05", '<inertial pos="0 0 -1e-5" mass="1" diaginertia="0.001 0.001 0.001"/>'),
        ("part", "0 -0.6 0.13", ""),
    )
)
_MODEL = f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <visual><quality shadowsize="0" offsamples="0"/><map znear="0.01"/></visual>
  <default>
    <geom friction="0.05" solref="0.01 1"/>
  </default>
  <worldbody>
    <light directional="true" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <camera name="rgb" pos="-0.9 -0.4 0.4" xyaxes="1 0 0 0 1 1" fovy="45"/>
    <geom name="floor" type="plane" size="5 5 0.1" rgba="0.6 0.6 0.6 1"/>
    {{ROBOT}}{_FREE_BODIES}
  </worldbody>
  <actuator>
    <position name="turn" joint="turn" kp="{STIFFNESS}" kv="{DAMPING}" forcerange="-{EFFORT} {EFFORT}"/>
  </actuator>
</mujoco>"""

_AS_A_CLASS = """
    from shared import GEOMS


    class Bench:
        def __init__(self, model, data, rng, parameters):
            self.data = data
            data.qpos[8] = parameters["ball_x_m"]
            data.qpos[10] = parameters["ball_z_m"]

        def observe(self):
            places = {name: self.data.body(name).xpos for name in GEOMS}
            return {"angle": self.data.qpos[:1], **places}

        def act(self, action):
            self.data.ctrl = action

        def metrics(self):
            return {"true_angle": self.data.qpos[0]}

        def success(self):
            return True
"""
_AS_GYMNASIUM = """
    import pathlib

    import gymnasium
    import mujoco
    import numpy as np
    from task import Bench


    class BenchEnv(gymnasium.Env):
        dt = 0.04
        action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
        observation_space = gymnasium.spaces.Dict()

        def __init__(self):
            self.model = mujoco.MjModel.from_xml_path(str(pathlib.Path(__file__).with_name("bench.xml")))
            self.data = mujoco.MjData(self.model)

        def reset(self, seed=None, options=None):
            mujoco.mj_resetData(self.model, self.data)
            self.bench = Bench(self.model, self.data, None, options)
            mujoco.mj_forward(self.model, self.data)
            return self.bench.observe(), self.bench.metrics()

        def step(self, action):
            self.bench.act(action)
            mujoco.mj_step(self.model, self.data, 10)
            mujoco.mj_forward(self.model, self.data)
            return self.bench.observe(), 0.0, False, False, self.bench.metrics()


    gymnasium.register("ConformanceBench-v0", BenchEnv)
"""
_AS_BATCHED = """
    from dataclasses import replace

    import numpy as np
    from shared import AIM, DAMPING, EFFORT, EYE, GEOMS, ROBOT, SPOTS, STIFFNESS

    from simgate import batched

    FLOOR = '<geom type="box" size="5 5 0.05" pos="0 0 -0.05" rgba="0.6 0.6 0.6 1"/>'
    ON_DECK = batched.Contact(batched.ROBOT, "part")
    CAMERA = batched.Camera(EYE, AIM, focal_px=58, size_px=48)


    class Bench(batched.BatchedTask):
        spec = batched.TaskSpec(
            name="bench",
            period_s=0.04,
            time_limit_s=1.0,
            settle_s=None,
            observations={"angle": 1, **dict.fromkeys(GEOMS, 3)},
            actions=batched.Actions(rest=(0.0,), gripper=(0,)),
            monitors=("drop",),
            events=batched.EVENTS,
            image_px=48,
            surfaces=("crate",),
            parameters={"ball_x_m": batched.Parameter(-2, -3, 3), "ball_z_m": batched.Parameter(0.05, 0.05, 1)},
            metrics={"true_angle": batched.Metric("rad", "higher", "last", -3, 3)},
        )
        scene = batched.Scene(
            robot=ROBOT,
            joints=(batched.Joint("turn", "arm", STIFFNESS, DAMPING, EFFORT, 0.05),),
            props=(
                batched.Prop("floor", FLOOR, (0.0, 0.0, 0.0)),
                *(batched.Prop(name, geom, SPOTS[name], free=True) for name, geom in GEOMS.items()),
            ),
            contacts=(ON_DECK,),
            solver=batched.Solver(timestep_s=0.004, contact_time_s=0.01, friction=0.05),
            tool="arm",
            camera=CAMERA,
            audience=replace(CAMERA, eye=(1.0, -2.0, 1.5)),
        )

        def setup(self, rng, parameters):
            poses = {prop.name: np.array([*prop.spot, 0.0]) for prop in self.scene.props}
            poses["ball"][[0, 2]] = parameters["ball_x_m"], parameters["ball_z_m"]
            return batched.Setup(
                joint_pos=np.zeros(1),
                poses=poses,
                spots=SPOTS,
                mass_kg={"crate": 1.0, "ball": 1.0, "part": 0.2},
                friction=dict.fromkeys(GEOMS, 0.5),
                halves={"ball": np.full(3, 0.05)},
            )

        def control(self, joint_pos, actions):
            return actions

        def observe(self, state):
            return {"angle": state.joint_pos, **{name: state.poses[name][:, :3] for name in GEOMS}}

        def measure(self, state, observations):
            held = state.peak_n([ON_DECK]) > 0.1
            return batched.Measurements.of(len(held), goal=np.ones_like(held), held=held, aloft=held)

        def metrics(self, state, observations):
            return {"true_angle": state.joint_pos[:, 0]}
"""
# It borrows the scene that simgate builds for the batched bench. All its terms are Isaac Lab's own.
_AS_REGISTERED = """
    import pathlib

    import gymnasium
    from isaaclab.envs import mdp
    from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg, SceneEntityCfg
    from isaaclab.utils import configclass
    from shared import EYE, GEOMS

    from simgate.isaac_tasks.config import configure
    from simgate.tasks.source import TaskSource


    @configclass
    class Actions:
        turn = mdp.JointPositionActionCfg(asset_name="robot", joint_names=["turn"], use_default_offset=False)


    def bench():
        folder = str(pathlib.Path(__file__).parent)
        source = TaskSource("bench", "batched", folder, folder, {"entry": "scene.py:Bench"})
        config = configure(source, (("camera", ""),))
        config.actions = Actions()
        config.scene.camera.offset.pos, config.scene.camera.offset.convention = EYE, "opengl"
        config.scene.camera.offset.rot = (0.3826834, 0.0, 0.0, 0.9238795)
        seen = ObservationGroupCfg(concatenate_terms=False)
        seen.angle = ObservationTermCfg(func=mdp.joint_pos)
        for name in GEOMS:
            setattr(seen, name, ObservationTermCfg(func=mdp.root_pos_w, params={"asset_cfg": SceneEntityCfg(name)}))
        picture = {"sensor_cfg": SceneEntityCfg("camera"), "normalize": False}
        seen.rgb = ObservationTermCfg(func=mdp.image_rgb, params=picture)
        config.observations = {"policy": seen}
        del config.events["draws"]
        config.events["tidy"] = EventTermCfg(func=mdp.reset_scene_to_default, mode="reset")
        lift = {"asset_cfg": SceneEntityCfg("ball"), "pose_range": {"z": (0.0, 0.0)}, "velocity_range": {}}
        config.events["lift"] = EventTermCfg(func=mdp.reset_root_state_uniform, mode="reset", params=lift)
        return config


    gymnasium.register(
        "ConformanceBench-Isaac-v0",
        "isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={"env_cfg_entry_point": bench},
    )
"""
_DECLARED = {
    "time_limit_s": 1,
    "action": {"gripper": 0},
    "objects": {name: name for name in ("crate", "ball", "part")},
    "metrics": {"true_angle": {"reduce": "last", "range": [-3, 3], "better": "higher"}},
}
_ON_A_MODEL = _DECLARED | {
    "actuators": {"arm": "turn"},
    "cameras": {"rgb": [48, 48]},
    "part": "part",
    "parameters": {"ball_x_m": {"default": -2, "range": [-3, 3]}, "ball_z_m": {"default": 0.05, "range": [0.05, 1]}},
}
BINDINGS = {
    "mujoco": _ON_A_MODEL
    | {
        "model": "bench.xml",
        "entry": "task.py:Bench",
        "period_s": PERIOD_S,
        "tool": "arm",
        "people": True,
        "obstacle": {"position_m": [0.3, 0.1, 0], "thickness_m": 0.02},
    },
    "batched": {"entry": "scene.py:Bench"},
    "gymnasium": _ON_A_MODEL | {"id": "ConformanceBench-v0", "import": "env", "success": "alive", "violation": "none"},
    "isaaclab": _DECLARED
    | {
        "id": "ConformanceBench-Isaac-v0",
        "import": "registered",
        "success": "alive",
        "violation": "none",
        "metrics": {"true_angle": _DECLARED["metrics"]["true_angle"] | {"signal": "angle"}},
        "parameters": {"ball_z_m": {"default": 0, "range": [0, 1], "set": "events.lift.params.pose_range.z"}},
    },
}


def write_bench(root, kind, name="bench", **keys):
    """Write the bench as a task of this kind. `keys` override those of its task.yaml, and None leaves one out."""
    shared = {}
    exec(SHARED, shared)
    files = {
        "shared.py": SHARED,
        "bench.xml": _MODEL.format(ROBOT=shared["ROBOT"], **shared["GEOMS"]),
        "task.py": _AS_A_CLASS,
        "env.py": _AS_GYMNASIUM,
        "scene.py": _AS_BATCHED,
        "registered.py": _AS_REGISTERED,
    }
    files = {file: textwrap.dedent(text) for file, text in files.items()}
    binding = {"kind": kind} | BINDINGS[kind] | keys
    files["task.yaml"] = {key: value for key, value in binding.items() if value}
    write_files(root, {f"tasks/{name}/{file}": content for file, content in files.items()})
