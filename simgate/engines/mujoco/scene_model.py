"""Compile a batched task's scene into a MuJoCo model."""

import math
from collections.abc import Sequence

import mujoco

from simgate.errors import InputError
from simgate.faults.base import CAMERA
from simgate.tasks.optics import MAX_DEPTH_M
from simgate.tasks.scene import ROBOT, Contact, Joint, Prop, Scene


def build_model(scene: Scene) -> mujoco.MjModel:
    """Return the scene's model, which has a position servo on each joint and a force sensor for each contact.

    Its `qpos` and its `qvel` have the robot's joints first, then the slides, and then each free prop.
    """
    joints = (*scene.joints, *scene.slides.values())
    spec = mujoco.MjSpec.from_string(_mjcf(scene, joints))
    model = _compile_with_movable_mass(spec, [prop.name for prop in scene.props if prop.free])

    eye, axes = scene.camera.pose()
    model.camera(CAMERA).pos = eye
    mujoco.mju_mat2Quat(model.camera(CAMERA).quat, axes.ravel())
    for index, joint in enumerate(joints):
        if model.joint(index).name != joint.name:
            raise InputError(f"The scene's joints must be in the order of its MJCF, which has {joint.name} elsewhere.")
        model.dof_armature[index] = joint.armature
        model.jnt_actfrclimited[index] = True
        model.jnt_actfrcrange[index] = (-joint.effort, joint.effort)
    return model


def _mjcf(scene: Scene, joints: Sequence[Joint]) -> str:
    solver = scene.solver
    sliding_first = sorted(scene.props, key=lambda prop: not prop.slide)
    props = "".join(_body(prop) for prop in sliding_first)
    assets = "".join(prop.assets for prop in scene.props)
    servos = "".join(_servo(joint) for joint in joints)
    sensors = "".join(_force_sensor(contact) for contact in scene.contacts)
    fovy_deg = math.degrees(2 * math.atan(scene.camera.drawn_px / 2 / scene.camera.focal_px))
    far_plane_m = max(2 * MAX_DEPTH_M, 4 * math.dist(scene.audience.eye, scene.audience.aim))
    # The robot collides with props and not with itself. A fixed prop collides with what moves. The mid phase is off,
    # because its bounding boxes would not follow a part's size or centre of mass.
    return f"""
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
            <map znear="0.05" zfar="{far_plane_m}"/>
            <global fovy="{fovy_deg}"/>
            <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
          </visual>
          <default>
            <geom friction="{solver.friction}" solref="{solver.contact_time_s} 1" contype="1" conaffinity="0"/>
            <default class="fixed"><geom contype="0" conaffinity="1"/></default>
            <default class="free"><geom contype="1" conaffinity="1"/></default>
          </default>
          <asset>{assets}</asset>
          <worldbody>
            <light directional="true" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4" specular="0 0 0" castshadow="false"/>
            <camera name="{CAMERA}" fovy="{fovy_deg}"/>
            {scene.robot}{props}
          </worldbody>
          <actuator>{servos}</actuator>
          <sensor>{sensors}</sensor>
        </mujoco>"""


def _body(prop: Prop) -> str:
    default_class = "free" if prop.free else "fixed"
    mocap = "false" if prop.joint else "true"
    position = " ".join(map(str, prop.spot))
    return (
        f'<body name="{prop.name}" childclass="{default_class}" mocap="{mocap}" pos="{position}">'
        f"{prop.joint}{prop.contents}</body>"
    )


def _servo(joint: Joint) -> str:
    return f'<position name="{joint.name}" joint="{joint.name}" kp="{joint.stiffness}" kv="{joint.damping}"/>'


def _force_sensor(contact: Contact) -> str:
    first_side = "subtree1" if contact.body == ROBOT else "body1"
    return f'<contact {first_side}="{contact.body}" body2="{contact.prop}" data="force" reduce="netforce"/>'


def _compile_with_movable_mass(spec: mujoco.MjSpec, bodies: Sequence[str]) -> mujoco.MjModel:
    """Compile the spec so that a fault can shift the centre of mass of these bodies.

    MuJoCo takes short cuts for a body whose mass lies at its origin, and those would ignore a shift. So each body is
    compiled with its mass 1 mm off along each axis, which is then put back.
    """
    centred = spec.compile()
    for name in bodies:
        original = centred.body(name)
        body = spec.body(name)
        body.explicitinertial = True
        body.mass = original.mass[0]
        body.inertia = original.inertia
        body.ipos = original.ipos + 1e-3
        body.iquat = original.iquat
    model = spec.compile()
    for name in bodies:
        model.body(name).ipos = centred.body(name).ipos
    return model
