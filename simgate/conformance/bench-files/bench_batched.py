"""The bench as a batched task, which runs on both MuJoCo and Isaac Lab."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simgate import batched
from simgate.arrays import Floats, Observations
from simgate.conformance.bench_parts import (
    AIM,
    ARMATURE,
    CRATE_KG,
    DAMPING,
    EFFORT,
    EYE,
    FRICTION,
    GEOMS,
    HALF_M,
    PERIOD_S,
    ROBOT,
    SPOTS,
    STIFFNESS,
)

FLOOR = '<geom type="box" size="5 5 0.05" pos="0 0 -0.05" rgba="0.6 0.6 0.6 1"/>'
ON_DECK = batched.Contact(batched.ROBOT, "part")
CAMERA = batched.Camera(EYE, AIM, focal_px=58, size_px=48)


class Bench(batched.BatchedTask):
    spec = batched.TaskSpec(
        name="bench",
        period_s=PERIOD_S,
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
        joints=(batched.Joint("turn", "arm", STIFFNESS, DAMPING, EFFORT, ARMATURE),),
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

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> batched.Setup:
        poses = {prop.name: np.array([*prop.spot, 0.0]) for prop in self.scene.props}
        poses["ball"][0] = parameters["ball_x_m"]
        poses["ball"][2] = parameters["ball_z_m"]
        return batched.Setup(
            joint_pos=np.zeros(1),
            poses=poses,
            spots=SPOTS,
            mass_kg={"crate": CRATE_KG, "ball": 1.0, "part": 0.2},
            friction=dict.fromkeys(GEOMS, FRICTION),
            halves={"ball": np.full(3, HALF_M)},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        return actions

    def observe(self, state: batched.State) -> dict[str, Floats]:
        return {"angle": state.joint_pos, **{name: state.poses[name][:, :3] for name in GEOMS}}

    def measure(self, state: batched.State, observations: Observations) -> batched.Measurements:
        held = state.peak_n([ON_DECK]) > 0.1
        return batched.Measurements.of(len(held), goal=np.ones_like(held), held=held, aloft=held)

    def metrics(self, state: batched.State, observations: Observations) -> dict[str, Floats]:
        return {"true_angle": state.joint_pos[:, 0]}
