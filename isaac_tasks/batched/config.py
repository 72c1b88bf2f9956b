"""Turn a batched task into the configuration of a ManagerBasedRLEnv."""

import json
from collections.abc import Sequence

import torch
from isaaclab import sim
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg, RigidObjectCfg
from isaaclab.envs import ManagerBasedRLEnvCfg, mdp
from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sensors import ContactSensorCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg, NewtonShapeCfg
from isaaclab_newton.sim.schemas import MujocoRigidBodyCfg, NewtonArticulationCfg

from simgate.engines.batched_task import load_batched_task
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.tasks.scene import ROBOT, BatchedTask, Joint, Prop, physics_steps_per_tick, plain_setup
from simgate.tasks.source import TaskSource

from ..kernels import replay_solver_steps, skip_gradient_kernels
from ..tensors import default_device
from .assets import body_to_usd, prop_to_usd
from .camera import camera_config
from .draws import ApplyDraws
from .state import CONTACT_SENSOR
from .terms import ControllerCfg, collide_boxes_as_mujoco_does


@configclass
class ActionsCfg:
    """The action manager's terms. The only one is the task's controller."""

    controller: ControllerCfg | None = None


def configure(source: TaskSource, structure: Structure) -> ManagerBasedRLEnvCfg:
    """Return a batched task's configuration for evaluation.

    It has no rewards or terminations, because the episode loop observes, judges and ends episodes itself.
    """
    skip_gradient_kernels()
    task = load_batched_task(source, structure)

    actions = ActionsCfg()
    actions.controller = ControllerCfg(task=json.dumps(vars(source)), structure=structure)
    # Nothing reads this, but Isaac Lab does not start with no observation.
    placeholder_observations = ObservationGroupCfg()
    placeholder_observations.action = ObservationTermCfg(func=mdp.last_action)
    physics = _physics_config(task)

    return ManagerBasedRLEnvCfg(
        scene=_scene_config(task),
        actions=actions,
        observations={"policy": placeholder_observations},
        events={
            "colliders": EventTermCfg(func=collide_boxes_as_mujoco_does, mode="startup"),
            "replay": EventTermCfg(func=replay_solver_steps, mode="startup"),
            "draws": EventTermCfg(func=ApplyDraws, mode="reset"),
        },
        rewards={},
        terminations={},
        decimation=physics_steps_per_tick(task),
        episode_length_s=task.spec.time_limit_s,
        seed=0,
        sim=sim.SimulationCfg(
            device=default_device(),
            dt=task.scene.solver.timestep_s,
            render_interval=physics_steps_per_tick(task),
            physics=physics,
            use_newton_actuators=False,  # With them, contacts are read once a tick, and a short impact is missed.
        ),
    )


def _physics_config(task: BatchedTask) -> NewtonCfg:
    """Return Newton's MuJoCo Warp solver, with the settings that the task has on MuJoCo."""
    solver = task.scene.solver
    free_prop_count = max(sum(prop.free for prop in task.scene.props), 1)
    has_hulls = any(prop.assets for prop in task.scene.props)
    return NewtonCfg(
        use_cuda_graph=torch.cuda.is_available(),
        solver_cfg=MJWarpSolverCfg(
            integrator=solver.integrator,
            cone=solver.cone,
            impratio=solver.impratio,
            tolerance=solver.tolerance,
            # Under MuJoCo Warp's own collider, a hull can rock on one point for ever.
            use_mujoco_contacts=not has_hulls,
            # These are the sizes of each environment's buffers for constraints and for contacts.
            njmax=64 + 72 * free_prop_count,
            nconmax=8 + 20 * free_prop_count,
        ),
        # Newton states a contact as a spring and a damper. These are MuJoCo's critically damped time constant.
        default_shape_cfg=NewtonShapeCfg(
            gap=0.0, ke=solver.contact_time_s**-2, kd=2 / solver.contact_time_s, mu=solver.friction
        ),
    )


def _scene_config(task: BatchedTask) -> InteractiveSceneCfg:
    # Each environment is a world of its own, so all can stand at the origin, where float32 is finest.
    # A lazy camera draws when its image is read, and not at every substep. Contacts, which keep a history, never wait.
    scene = InteractiveSceneCfg(num_envs=64, env_spacing=0.0, lazy_sensor_update=True)
    setattr(scene, ROBOT, _robot_config(task))
    for prop in task.scene.props:
        setattr(scene, prop.name, _prop_config(task, prop))
    contact_sensor = ContactSensorCfg(
        prim_path="{ENV_REGEX_NS}/props_.*",
        filter_prim_paths_expr=["{ENV_REGEX_NS}/.*"],
        history_length=physics_steps_per_tick(task),
    )
    setattr(scene, CONTACT_SENSOR, contact_sensor)
    if task.spec.renders:
        setattr(scene, CAMERA, camera_config(task.scene.camera))
    return scene


def _robot_config(task: BatchedTask) -> ArticulationCfg:
    joints = task.scene.joints
    start_positions = plain_setup(task, Draw(0)).joint_pos
    joint_pos = {joint.name: float(position) for joint, position in zip(joints, start_positions, strict=True)}
    return ArticulationCfg(
        prim_path=f"{{ENV_REGEX_NS}}/{ROBOT}",
        spawn=sim.UsdFileCfg(
            usd_path=body_to_usd(ROBOT, task.scene.robot, task.scene.solver),
            activate_contact_sensors=True,
            semantic_tags=_semantic_tags(task, ROBOT),
            rigid_props=MujocoRigidBodyCfg(gravcomp=1.0),
            articulation_props=NewtonArticulationCfg(self_collision_enabled=False),
        ),
        init_state=ArticulationCfg.InitialStateCfg(joint_pos=joint_pos),
        actuators=_actuator_configs(joints),
    )


def _prop_config(task: BatchedTask, prop: Prop) -> ArticulationCfg | RigidObjectCfg:
    """Return a free prop as a rigid object, and any other as an articulation. `prop_to_usd` says why."""
    prim_path = f"{{ENV_REGEX_NS}}/props_{prop.name}"
    spawn = sim.UsdFileCfg(
        usd_path=prop_to_usd(prop, task.scene.solver),
        activate_contact_sensors=True,
        semantic_tags=_semantic_tags(task, prop.name),
    )
    if prop.free:
        config = RigidObjectCfg(prim_path=prim_path, spawn=spawn)
    else:
        config = ArticulationCfg(
            prim_path=prim_path,
            spawn=spawn,
            actuators=_actuator_configs([prop.slide] if prop.slide else []),
            init_state=ArticulationCfg.InitialStateCfg(joint_pos={}, joint_vel={}),
        )
    config.init_state.pos = prop.spot
    return config


def _semantic_tags(task: BatchedTask, name: str) -> list[tuple[str, str]] | None:
    """Return the tags that label a body in the camera's segmentation, if the task has a camera."""
    return [("class", name)] if task.spec.renders else None


def _actuator_configs(joints: Sequence[Joint]) -> dict[str, ImplicitActuatorCfg]:
    if not joints:
        return {}
    servos = ImplicitActuatorCfg(
        joint_names_expr=[".*"],
        stiffness={joint.name: joint.stiffness for joint in joints},
        damping={joint.name: joint.damping for joint in joints},
        joint_effort_limit={joint.name: joint.effort for joint in joints},
        armature={joint.name: joint.armature for joint in joints},
    )
    return {"servos": servos}
