"""A built-in task's scene as a MuJoCo model."""

import math

import mujoco
import numpy as np

from simgate.faults.base import Setup
from simgate.tasks.optics import FAR_M
from simgate.tasks.scene import ROBOT, Scene, pose_wxyz


def build_model(scene: Scene) -> mujoco.MjModel:
    """The state is time, then the robot's joints, the slides and each free prop, as positions and as velocities."""
    solver, joints, camera = scene.solver, (*scene.joints, *scene.slides.values()), scene.camera
    props = "".join(
        f'<body name="{prop.name}" childclass="{"free" if prop.free else "fixed"}" '
        f'mocap="{str(not prop.joint).lower()}" pos="{" ".join(map(str, prop.spot))}">'
        f"{prop.joint}{prop.contents}</body>"
        for prop in sorted(scene.props, key=lambda prop: not prop.slide)
    )
    servos = "".join(f'<position joint="{j.name}" kp="{j.stiffness}" kv="{j.damping}"/>' for j in joints)
    sensors = "".join(
        f'<contact {"subtree1" if contact.body == ROBOT else "body1"}="{contact.body}" body2="{contact.prop}" '
        'data="force" reduce="netforce"/>'
        for contact in scene.contacts
    )
    fovy_deg = math.degrees(2 * math.atan(camera.drawn_px / 2 / camera.focal_px))
    # The robot collides with props and not with itself. A fixed prop collides with what moves. The mid phase is off,
    # because its bounding boxes would not follow a part's size or centre of mass.
    spec = mujoco.MjSpec.from_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <size memory="1M"/>
          <option timestep="{solver.timestep_s}" integrator="{solver.integrator}" cone="{solver.cone}"
                  impratio="{solver.impratio}" tolerance="{solver.tolerance}">
            <flag autoreset="disable" island="disable" midphase="disable"/>
          </option>
          <statistic extent="1"/>
          <visual>
            <quality shadowsize="0" offsamples="0" numslices="14" numstacks="8" numquads="1"/>
            <map znear="0.05" zfar="{max(2 * FAR_M, 4 * math.dist(scene.audience.eye, scene.audience.aim))}"/>
            <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
          </visual>
          <default>
            <geom friction="{solver.friction}" solref="{solver.contact_time_s} 1" contype="1" conaffinity="0"/>
            <default class="fixed"><geom contype="0" conaffinity="1"/></default>
            <default class="free"><geom contype="1" conaffinity="1"/></default>
          </default>
          <asset>{"".join(prop.assets for prop in scene.props)}</asset>
          <worldbody>
            <light directional="true" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4" specular="0 0 0" castshadow="false"/>
            <camera fovy="{fovy_deg}"/>
            {scene.robot}{props}
          </worldbody>
          <actuator>{servos}</actuator>
          <sensor>{sensors}</sensor>
        </mujoco>""")
    # MuJoCo takes short cuts for a body whose mass lies at its origin, which would ignore a later shift.
    centred, free = spec.compile(), [prop.name for prop in scene.props if prop.free]
    for name in free:
        body, was = spec.body(name), centred.body(name)
        body.explicitinertial, body.mass, body.inertia = True, was.mass[0], was.inertia
        body.ipos, body.iquat = was.ipos + 1e-3, was.iquat
    model = spec.compile()
    for name in free:
        model.body(name).ipos = centred.body(name).ipos
    for index, joint in enumerate(joints):
        model.dof_armature[index], model.jnt_actfrclimited[index] = joint.armature, True
        model.jnt_actfrcrange[index] = -joint.effort, joint.effort
    return model


class ModelWriter:
    """Gives a copy of the nominal model the values of a setup."""

    def __init__(self, scene: Scene, nominal: mujoco.MjModel) -> None:
        self._scene, self._nominal = scene, nominal
        self._bodies = {prop.name: nominal.body(prop.name).id for prop in scene.props}
        self._geoms = {name: np.flatnonzero(nominal.geom_bodyid == body) for name, body in self._bodies.items()}

    def place(self, model: mujoco.MjModel, setup: Setup) -> None:
        """The props that physics does not move."""
        for prop in self._scene.props:
            if not prop.free:
                body, pose = self._bodies[prop.name], pose_wxyz(setup.poses[prop.name])
                model.body_pos[body], model.body_quat[body] = pose[:3], pose[3:]

    def write(self, model: mujoco.MjModel, setup: Setup, scratch: mujoco.MjData) -> None:
        scene, nominal, joints = self._scene, self._nominal, len(self._scene.joints)
        for name, mass_kg in setup.mass_kg.items():
            body, geoms, scale = self._bodies[name], self._geoms[name], setup.scale.get(name, 1.0)
            model.body_mass[body] = mass_kg
            model.body_inertia[body] = nominal.body_inertia[body] * (scale**2 * mass_kg / nominal.body_mass[body])
            model.body_ipos[body] = nominal.body_ipos[body] + setup.mass_centre.get(name, 0.0)
            for sizes in ("geom_size", "geom_rbound", "geom_aabb"):
                getattr(model, sizes)[geoms] = getattr(nominal, sizes)[geoms] * scale
            # With priority, its spring is not averaged with that of what it touches.
            model.geom_solref[geoms], model.geom_priority[geoms] = scene.contact_spring(setup, name), 1
            model.geom_solimp[geoms, :2] = scene.contact_impedance(setup, name)
        for name, coefficient in setup.friction.items():
            model.geom_friction[self._geoms[name], 0] = coefficient
        stiffnesses = np.array(scene.stiffnesses(setup))
        model.actuator_gainprm[:joints, 0], model.actuator_biasprm[:joints, 1] = stiffnesses, -stiffnesses
        model.dof_frictionloss[:joints] = scene.dry_frictions(setup)
        model.jnt_actfrcrange[:joints] = np.outer(scene.efforts(setup), (-1.0, 1.0))
        mujoco.mj_setConst(model, scratch)
