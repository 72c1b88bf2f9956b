"""A registered Isaac Lab task with one of the bench's arms for each kind of actuator, on a ground that all share.

Each servo is set up to be the bench's, so the same checks apply to it. The task meddles, as real ones do: its reset
changes a stiffness, and at each tick it writes another stiffness, a mass and a wrench of its own.
"""

import textwrap
from contextlib import closing, contextmanager

import pytest

from simgate.engines.catalogue import open_env
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.episodes import Scripted, scenario, steady
from tests.support.workspaces import write_files

SERVOS = ("implicit", "ideal", "dc_motor", "delayed", "remotized", "mlp", "lstm", "custom")
JOINTS = (*SERVOS, "velocity", "effort", "explicit_effort", "passive")
OWN_PUSH_N = 1.0
"""The task's own force on the crate, along y."""
ON_DECK = {"part_pose": {"target": "ball", "x_m": -1}, "parameters": {"ball_lift_m": 0.2}}
"""The faults that put the ball on a deck of the robot, 20 cm above the ground."""
WALL_RAD = 0.8
"""The angle at which the implicit arm meets the wall."""

_TASK = f"JOINTS = {JOINTS}\nOWN_PUSH_N = {OWN_PUSH_N}\nWALL_RAD = {WALL_RAD}\n" + textwrap.dedent('''
    import functools
    import math
    import tempfile

    import gymnasium
    import torch
    from isaaclab import actuators, sim
    from isaaclab.actuators.newton import write_group_parameter
    from isaaclab.assets import ArticulationCfg, AssetBaseCfg, RigidObjectCfg
    from isaaclab.envs import ManagerBasedRLEnvCfg, mdp
    from isaaclab.envs.mdp.actions.joint_actions import JointPositionAction
    from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg, SceneEntityCfg
    from isaaclab.scene import InteractiveSceneCfg
    from isaaclab.sensors import ContactSensorCfg
    from isaaclab.utils import configclass
    from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg, NewtonShapeCfg
    from simgate.conformance.bench_parts import DAMPING, EFFORT, GEOMS, SPOTS, STIFFNESS

    from simgate.isaac_tasks.batched.assets import body_to_usd
    from simgate.tasks.scene import Solver

    SOLVER = Solver(timestep_s=0.004, contact_time_s=0.01, friction=0.5)
    ARM = """
        <body name="{name}_arm" pos="0 {y_m} 0.3">
          <joint name="{name}" axis="0 0 1" range="-3 3"/>
          <geom type="capsule" size="0.02" fromto="0 0 0 0.4 0 0" mass="1"/>
        </body>"""
    ARMS = "".join(ARM.format(name=name, y_m=-index) for index, name in enumerate(JOINTS))
    DECK = '<geom type="box" size="0.2 0.2 0.05" pos="-3 0 0.15" mass="1"/>'
    ROBOT = f'<body name="base">{DECK}{ARMS}</body>'


    class Mlp(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = torch.nn.Parameter(torch.tensor([[STIFFNESS], [-DAMPING]]))

        def forward(self, errors_and_speeds):
            return errors_and_speeds @ self.gains


    class Lstm(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(2, 2, batch_first=True)
            self.servo = Mlp()

        def forward(self, inputs, state: tuple[torch.Tensor, torch.Tensor]):
            return self.servo(inputs[:, 0]), self.lstm(inputs, state)[1]


    class Custom(actuators.IdealPDActuator):
        """A team's own model, which ignores the gains and the limit that it inherits."""

        def compute(self, control_action, joint_pos, joint_vel):
            self.applied_effort = STIFFNESS * (control_action.joint_positions - joint_pos) - DAMPING * joint_vel
            control_action.joint_efforts = self.applied_effort
            control_action.joint_positions = None
            control_action.joint_velocities = None
            return control_action


    class MeddlingAction(JointPositionAction):
        def process_actions(self, actions):
            super().process_actions(actions)
            count = self.num_envs
            joint_ids = [self._asset.joint_names.index("implicit")]
            stiffness = torch.full((count, 1), STIFFNESS)
            self._asset.write_joint_stiffness_to_sim_index(stiffness=stiffness, joint_ids=joint_ids)
            crate = self._env.scene["crate"]
            crate.set_masses_index(masses=torch.ones(count, 1))
            forces_n = torch.tensor([[[0.0, OWN_PUSH_N, 0.0]]]).repeat(count, 1, 1)
            crate.permanent_wrench_composer.set_forces_and_torques_index(forces=forces_n, is_global=True)


    @configclass
    class Actions:
        servos = mdp.JointPositionActionCfg(
            class_type=MeddlingAction, asset_name="robot", joint_names=list(JOINTS[:-4]), preserve_order=True
        )
        velocity = mdp.JointVelocityActionCfg(asset_name="robot", joint_names=["velocity"])
        efforts = mdp.JointEffortActionCfg(asset_name="robot", joint_names=list(JOINTS[-3:-1]), preserve_order=True)


    def orders(env):
        """Ask each environment to hold still, until its first arm has turned."""
        angles = env.scene["robot"].data.joint_pos.torch[:, env.scene["robot"].joint_names.index("implicit")]
        return ["come back" if angle > 0.1 else "hold still" for angle in angles.tolist()]


    def retune(env, env_ids):
        motors = env.scene["robot"].actuators
        if env.cfg.sim.use_newton_actuators:
            stiffness = torch.full((env.num_envs, 1), STIFFNESS)[env_ids]
            write_group_parameter(motors, "dc_motor_motor", "controller", "kp", stiffness, env_ids)
        else:
            motors["dc_motor_motor"].stiffness[env_ids] = STIFFNESS


    def saved(network, folder):
        path = f"{folder}/{type(network).__name__}.pt"
        torch.jit.script(network).save(path)
        return path


    def actuator_configs(executor):
        gains = {"stiffness": STIFFNESS, "damping": DAMPING}
        limit = {"actuator_effort_limit": EFFORT}
        motor = limit | {"saturation_effort": 2 * EFFORT, "actuator_velocity_limit": 100.0}
        table = [[-3.0, 1.0, EFFORT / 2], [0.0, 1.0, EFFORT], [3.0, 1.0, EFFORT / 2]]
        implicit = functools.partial(actuators.ImplicitActuatorCfg, joint_effort_limit=EFFORT)
        configs = dict.fromkeys(JOINTS, functools.partial(actuators.IdealPDActuatorCfg, **gains, **limit)) | {
            "implicit": functools.partial(implicit, **gains),
            "dc_motor": functools.partial(actuators.DCMotorCfg, stiffness=2 * STIFFNESS, damping=DAMPING, **motor),
            "delayed": functools.partial(actuators.DelayedPDActuatorCfg, min_delay=1, max_delay=1, **gains, **limit),
            "remotized": functools.partial(actuators.RemotizedPDActuatorCfg, joint_parameter_lookup=table, **gains),
            "velocity": functools.partial(implicit, stiffness=0.0, damping=DAMPING),
            "effort": functools.partial(implicit, stiffness=0.0, damping=0.0),
            "explicit_effort": functools.partial(actuators.IdealPDActuatorCfg, stiffness=0.0, damping=0.0, **limit),
            "passive": functools.partial(implicit, stiffness=0.0, damping=0.1),
        }
        if executor != "folded":
            folder = tempfile.mkdtemp(dir=body_to_usd("robot", ROBOT, SOLVER).rpartition("/usd/")[0])
            scales = {"pos_scale": 1.0, "vel_scale": 1.0, "torque_scale": 1.0}
            inputs = {"input_order": "pos_vel", "input_idx": [0], **scales}
            mlp = {"network_file": saved(Mlp(), folder), **inputs, **motor}
            configs["mlp"] = functools.partial(actuators.ActuatorNetMLPCfg, **mlp)
            lstm = {"network_file": saved(Lstm(), folder), **motor}
            configs["lstm"] = functools.partial(actuators.ActuatorNetLSTMCfg, **lstm)
        if executor == "torch":
            configs["custom"] = functools.partial(configs["custom"], class_type=Custom)
        return {f"{name}_motor": make(joint_names_expr=[name], armature=0.05) for name, make in configs.items()}


    def scenery(prim_path, size_m, position_m, yaw_rad=0.0):
        spawn = sim.CuboidCfg(size=size_m, collision_props=sim.CollisionPropertiesCfg())
        rotation = (0.0, 0.0, math.sin(yaw_rad / 2), math.cos(yaw_rad / 2))
        pose = AssetBaseCfg.InitialStateCfg(pos=position_m, rot=rotation)
        return AssetBaseCfg(prim_path=prim_path, spawn=spawn, init_state=pose)


    def scene_config(executor):
        scene = InteractiveSceneCfg(num_envs=2, env_spacing=0.0)
        scene.terrain = scenery("/World/ground", (30.0, 30.0, 0.1), (0.0, 0.0, -0.05))
        # The wall's face is parallel to the arm that touches it, and 3 cm long, around 0.3 m from the joint.
        position = (0.3 + 0.07j) * complex(math.cos(WALL_RAD), math.sin(WALL_RAD))
        scene.wall = scenery("{ENV_REGEX_NS}/Wall", (0.03, 0.1, 0.1), (position.real, position.imag, 0.3), WALL_RAD)
        scene.sign = AssetBaseCfg(prim_path="{ENV_REGEX_NS}/Sign", spawn=sim.CuboidCfg(size=(0.1, 0.1, 0.1)))
        scene.robot = ArticulationCfg(
            prim_path="{ENV_REGEX_NS}/Robot",
            spawn=sim.UsdFileCfg(usd_path=body_to_usd("robot", ROBOT, SOLVER), activate_contact_sensors=True),
            actuators=actuator_configs(executor),
        )
        for name in ("crate", "ball"):
            usd_path = body_to_usd(name, f'<body name="{name}"><freejoint/>{GEOMS[name]}</body>', SOLVER)
            pose = RigidObjectCfg.InitialStateCfg(pos=SPOTS[name])
            spawn = sim.UsdFileCfg(usd_path=usd_path, activate_contact_sensors=True)
            setattr(scene, name, RigidObjectCfg(prim_path=f"{{ENV_REGEX_NS}}/{name}", spawn=spawn, init_state=pose))
        scene.touch = ContactSensorCfg(prim_path="{ENV_REGEX_NS}/crate/.*crate")
        return scene


    def config(executor):
        seen = ObservationGroupCfg(concatenate_terms=False)
        in_order = SceneEntityCfg("robot", joint_names=list(JOINTS), preserve_order=True)
        seen.angles = ObservationTermCfg(func=mdp.joint_pos, params={"asset_cfg": in_order})
        seen.down = ObservationTermCfg(func=mdp.projected_gravity)
        for name in ("crate", "ball"):
            setattr(seen, name, ObservationTermCfg(func=mdp.root_pos_w, params={"asset_cfg": SceneEntityCfg(name)}))
        lift = {"asset_cfg": SceneEntityCfg("ball"), "pose_range": {"z": (0.0, 0.0)}, "velocity_range": {}}
        solver = MJWarpSolverCfg(
            integrator="implicitfast",
            cone="elliptic",
            impratio=10.0,
            njmax=128,
            nconmax=32,
            use_mujoco_contacts=executor != "folded",
        )
        physics = NewtonCfg(
            solver_cfg=solver,
            num_substeps=2 if executor == "folded" else 1,
            default_shape_cfg=NewtonShapeCfg(gap=0.001, ke=1e4, kd=200.0, mu=0.5),
        )
        return ManagerBasedRLEnvCfg(
            scene=scene_config(executor),
            actions=Actions(),
            observations={"policy": seen},
            events={
                "tidy": EventTermCfg(func=mdp.reset_scene_to_default, mode="reset"),
                "lift": EventTermCfg(func=mdp.reset_root_state_uniform, mode="reset", params=lift),
                "gains": EventTermCfg(func=retune, mode="reset"),
            },
            rewards={},
            terminations={},
            decimation=10,
            episode_length_s=1.0,
            sim=sim.SimulationCfg(dt=0.004, physics=physics, use_newton_actuators=executor != "torch"),
        )


    for executor in ("newton", "torch", "folded"):
        gymnasium.register(
            f"Motors-{executor}-v0",
            "isaaclab.envs:ManagerBasedRLEnv",
            disable_env_checker=True,
            kwargs={"env_cfg_entry_point": lambda executor=executor: config(executor)},
        )
''')


@contextmanager
def motor_rig(root, executor, size, structure=(), **keys):
    """Write the task into `root`, and open it. `keys` are added to its binding.

    With the `executor` "newton" or "torch", that library runs the explicit actuators. "folded" is set up like the stock
    quadrupeds: Newton finds the contacts, and takes a whole tick in one call. It has ideal servos for the networks.
    """
    binding = {
        "kind": "isaaclab",
        "id": f"Motors-{executor}-v0",
        "import": "motors",
        "success": "alive",
        "violation": "none",
        "actuators": {"servos": list(SERVOS), "all": ".*"},
        "objects": {"crate": "crate", "ball": "ball"},
        "parameters": {"ball_lift_m": {"default": 0, "range": [0, 1], "set": "events.lift.params.pose_range.z"}},
    }
    files = {"motors.py": _TASK, "task.yaml": binding | keys}
    write_files(root, {f"tasks/motors/{file}": content for file, content in files.items()})
    write_files(root, {"params.yaml": "format: 1\n"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISAACSIM_ASSET_ROOT", str(root))
        source = tasks_of(WorkspaceFolder(root))["motors"].source
        with closing(open_env(source, "isaaclab", size, structure)) as envs:
            yield envs


def run_cases(envs, cases, also=None):
    """Run an episode for each case, all in one wave, and return the outcomes by the cases' names.

    A case is its faults, and what it sends to each joint that it names. Every case also gets the faults in `also`.
    """
    queue = []
    policies = []
    for index, (faults, commands) in enumerate(cases.values()):
        draw = draw_episode(scenario((also or {}) | faults, task=envs.spec).fault_specs, 1, None)
        queue.append(QueuedEpisode(index, index, draw))
        policies.append(Scripted(steady(*(commands.get(joint, 0.0) for joint in JOINTS[:-1]))))
    outcomes = dict(run_episodes(envs, policies, queue, recording="all"))
    return {name: outcomes[index] for index, name in enumerate(cases)}


def angles_of(outcome, joint):
    """Return a joint's angle at each tick."""
    return outcome.trace["true.angles"][:, JOINTS.index(joint)]
