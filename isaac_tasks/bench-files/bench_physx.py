"""The bench as a registered task on PhysX, built from Isaac Lab's own shapes and one USD file.

PhysX takes the mean of two surfaces' friction, where MuJoCo takes the greater. So here all surfaces have the same, and
the part lies on the floor. The scene is also registered on Newton, so that it can be tested with no Isaac Sim.
"""

from pathlib import Path
from typing import Any

import gymnasium
from bench_terms import add_terms
from isaaclab import sim
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg, AssetBaseCfg, RigidObjectCfg
from isaaclab.envs import ManagerBasedRLEnvCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim.spawners.materials.physics_materials_cfg import RigidBodyMaterialBaseCfg

from simgate.conformance.bench_parts import (
    ARMATURE,
    CRATE_KG,
    DAMPING,
    EFFORT,
    FRICTION,
    HALF_M,
    PERIOD_S,
    SPOTS,
    STIFFNESS,
)

PHYSICS_STEPS_PER_TICK = 10
FLOOR_SIDE_M = 6.0


def surface() -> dict[str, Any]:
    """Return the keys that make a shape collide, with the bench's friction."""
    material = RigidBodyMaterialBaseCfg(static_friction=FRICTION, dynamic_friction=FRICTION)
    return {"collision_props": sim.UsdPhysicsCollisionCfg(), "physics_material": material}


def free_body(name: str, shape: Any, mass_kg: float, spot: tuple[float, float, float]) -> Any:
    """Return a rigid object of that shape."""
    shape.rigid_props = sim.UsdPhysicsRigidBodyCfg()
    shape.mass_props = sim.MassCfg(mass=mass_kg)
    start = RigidObjectCfg.InitialStateCfg(pos=spot)
    return RigidObjectCfg(prim_path=f"{{ENV_REGEX_NS}}/{name}", spawn=shape, init_state=start)


def scene_config() -> Any:
    """Return the scene, in which each environment has a floor of its own."""
    scene = InteractiveSceneCfg(num_envs=64, env_spacing=FLOOR_SIDE_M + 1)
    scene.floor = AssetBaseCfg(
        prim_path="{ENV_REGEX_NS}/floor",
        spawn=sim.CuboidCfg(size=(FLOOR_SIDE_M, FLOOR_SIDE_M, 0.1), **surface()),
        init_state=AssetBaseCfg.InitialStateCfg(pos=(0.0, 0.0, -0.05)),
    )
    servo = ImplicitActuatorCfg(
        joint_names_expr=["turn"], stiffness=STIFFNESS, damping=DAMPING, joint_effort_limit=EFFORT, armature=ARMATURE
    )
    scene.robot = ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/robot",
        spawn=sim.UsdFileCfg(usd_path=str(Path(__file__).with_name("bench_arm.usda"))),
        init_state=ArticulationCfg.InitialStateCfg(pos=(0.0, 0.0, 0.3)),
        actuators={"servos": servo},
    )
    scene.crate = free_body("crate", sim.CuboidCfg(size=(2 * HALF_M,) * 3, **surface()), CRATE_KG, SPOTS["crate"])
    scene.ball = free_body("ball", sim.SphereCfg(radius=HALF_M, **surface()), 1.0, SPOTS["ball"])
    scene.part = free_body("part", sim.CuboidCfg(size=(0.04,) * 3, **surface()), 0.2, (0.0, -0.6, 0.02))
    return scene


def task_config(physics: Any) -> Any:
    """Return the bench's configuration on a physics back end."""
    config = ManagerBasedRLEnvCfg(
        scene=scene_config(),
        events={},
        rewards={},
        terminations={},
        decimation=PHYSICS_STEPS_PER_TICK,
        episode_length_s=1.0,
        sim=sim.SimulationCfg(
            dt=PERIOD_S / PHYSICS_STEPS_PER_TICK, render_interval=PHYSICS_STEPS_PER_TICK, physics=physics
        ),
    )
    add_terms(config)
    return config


def on_physx() -> Any:
    from isaaclab_physx.physics import PhysxCfg

    return task_config(PhysxCfg())


def on_newton() -> Any:
    from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg, NewtonShapeCfg

    solver = MJWarpSolverCfg(integrator="implicitfast", cone="elliptic", impratio=10, njmax=280, nconmax=68)
    return task_config(NewtonCfg(solver_cfg=solver, default_shape_cfg=NewtonShapeCfg(gap=0.0, ke=1e4, kd=200)))


CONFIGURATIONS = {"ConformanceBench-PhysX-v0": on_physx, "ConformanceBench-PhysX-OnNewton-v0": on_newton}
for task_id, entry in CONFIGURATIONS.items():
    gymnasium.register(
        task_id, "isaaclab.envs:ManagerBasedRLEnv", disable_env_checker=True, kwargs={"env_cfg_entry_point": entry}
    )
