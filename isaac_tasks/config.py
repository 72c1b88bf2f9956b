"""A batched task as the configuration of a ManagerBasedRLEnv."""

import json
from collections.abc import Sequence
from functools import partial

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

from simgate.engines.batched_task import load_batched
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.tasks.scene import ROBOT, BatchedTask, Joint, plain_setup, substeps
from simgate.tasks.source import TaskSource

from . import terms
from .assets import prop_usd, to_usd
from .camera import camera_config
from .draws import ApplyDraws
from .kernels import replay_solver_steps, skip_gradient_kernels
from .state import CONTACTS


@configclass
class ActionsCfg:
    controller: terms.ControllerCfg | None = None


def configure(source: TaskSource, structure: Structure) -> ManagerBasedRLEnvCfg:
    """For the episode loop, which observes, judges and ends episodes itself."""
    skip_gradient_kernels()
    task = load_batched(source, structure)
    solver = task.scene.solver
    free = max(sum(prop.free for prop in task.scene.props), 1)
    actions, unread = ActionsCfg(), ObservationGroupCfg()
    unread.action = ObservationTermCfg(func=mdp.last_action)  # Isaac Lab does not start with no observation.
    actions.controller = terms.ControllerCfg(task=json.dumps(vars(source)), structure=structure)
    physics = NewtonCfg(
        use_cuda_graph=torch.cuda.is_available(),
        solver_cfg=MJWarpSolverCfg(
            integrator=solver.integrator,
            cone=solver.cone,
            impratio=solver.impratio,
            tolerance=solver.tolerance,
            # Under MuJoCo Warp's own collider, a hull can rock on one point for ever.
            use_mujoco_contacts=not any(prop.assets for prop in task.scene.props),
            njmax=64 + 72 * free,
            nconmax=8 + 20 * free,
        ),
        # Newton states a contact as a spring and a damper. These are MuJoCo's critically damped time constant.
        default_shape_cfg=NewtonShapeCfg(
            gap=0.0, ke=solver.contact_time_s**-2, kd=2 / solver.contact_time_s, mu=solver.friction
        ),
    )
    return ManagerBasedRLEnvCfg(
        scene=_scene(task),
        actions=actions,
        observations={"policy": unread},
        events={
            "colliders": EventTermCfg(func=terms.collide_boxes_as_mujoco_does, mode="startup"),
            "replay": EventTermCfg(func=replay_solver_steps, mode="startup"),
            "draws": EventTermCfg(func=ApplyDraws, mode="reset"),
        },
        rewards={},
        terminations={},
        decimation=substeps(task),
        episode_length_s=task.spec.time_limit_s,
        seed=0,
        sim=sim.SimulationCfg(
            device="cuda:0" if torch.cuda.is_available() else "cpu",
            dt=solver.timestep_s,
            render_interval=substeps(task),
            physics=physics,
            use_newton_actuators=False,  # With them, contacts are read once a tick, and a short impact is missed.
        ),
    )


def _scene(task: BatchedTask) -> InteractiveSceneCfg:
    model, start = task.scene, plain_setup(task, Draw(0))
    # Each environment is a world of its own, so all can stand at the origin, where float32 is finest.
    # A lazy camera draws when its image is read, and not at every substep. Contacts, which keep a history, never wait.
    scene = InteractiveSceneCfg(num_envs=64, env_spacing=0.0, lazy_sensor_update=True)
    robot = ArticulationCfg(
        prim_path=f"{{ENV_REGEX_NS}}/{ROBOT}",
        spawn=sim.UsdFileCfg(
            usd_path=to_usd(ROBOT, model.robot, model.solver),
            activate_contact_sensors=True,
            semantic_tags=[("class", ROBOT)] if task.spec.renders else None,
            rigid_props=MujocoRigidBodyCfg(gravcomp=1.0),
            articulation_props=NewtonArticulationCfg(self_collision_enabled=False),
        ),
        init_state=ArticulationCfg.InitialStateCfg(
            joint_pos={joint.name: float(value) for joint, value in zip(model.joints, start.joint_pos, strict=True)}
        ),
        actuators=_servos(model.joints),
    )
    setattr(scene, ROBOT, robot)
    for prop in model.props:
        at_rest = ArticulationCfg.InitialStateCfg(joint_pos={}, joint_vel={})
        servos = _servos([prop.slide] if prop.slide else [])
        kind = RigidObjectCfg if prop.free else partial(ArticulationCfg, actuators=servos, init_state=at_rest)
        labels = [("class", prop.name)] if task.spec.renders else None
        body = kind(
            prim_path=f"{{ENV_REGEX_NS}}/props_{prop.name}",
            spawn=sim.UsdFileCfg(
                usd_path=prop_usd(prop, model.solver), activate_contact_sensors=True, semantic_tags=labels
            ),
        )
        body.init_state.pos = prop.spot
        setattr(scene, prop.name, body)
    sensor = ContactSensorCfg(
        prim_path="{ENV_REGEX_NS}/props_.*",
        filter_prim_paths_expr=["{ENV_REGEX_NS}/.*"],
        history_length=substeps(task),
    )
    setattr(scene, CONTACTS, sensor)
    if task.spec.renders:
        setattr(scene, CAMERA, camera_config(model.camera))
    return scene


def _servos(joints: Sequence[Joint]) -> dict[str, ImplicitActuatorCfg]:
    servos = ImplicitActuatorCfg(
        joint_names_expr=[".*"],
        stiffness={joint.name: joint.stiffness for joint in joints},
        damping={joint.name: joint.damping for joint in joints},
        joint_effort_limit={joint.name: joint.effort for joint in joints},
        armature={joint.name: joint.armature for joint in joints},
    )
    return {"servos": servos} if joints else {}
