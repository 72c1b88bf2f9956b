"""A batched task's scene as a MuJoCo model."""

import math

import mujoco

from simgate.errors import InputError
from simgate.faults.base import CAMERA
from simgate.tasks.optics import FAR_M
from simgate.tasks.scene import ROBOT, Scene


def build_model(scene: Scene) -> mujoco.MjModel:
    """The state is time, then the robot's joints, the slides and each free prop, as positions and as velocities."""
    solver, joints, camera = scene.solver, (*scene.joints, *scene.slides.values()), scene.camera
    props = "".join(
        f'<body name="{prop.name}" childclass="{"free" if prop.free else "fixed"}" '
        f'mocap="{str(not prop.joint).lower()}" pos="{" ".join(map(str, prop.spot))}">'
        f"{prop.joint}{prop.contents}</body>"
        for prop in sorted(scene.props, key=lambda prop: not prop.slide)
    )
    servos = "".join(
        f'<position name="{j.name}" joint="{j.name}" kp="{j.stiffness}" kv="{j.damping}"/>' for j in joints
    )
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
            <global fovy="{fovy_deg}"/>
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
            <camera name="{CAMERA}" fovy="{fovy_deg}"/>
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
    eye, axes = camera.pose()
    model.camera(CAMERA).pos = eye
    mujoco.mju_mat2Quat(model.camera(CAMERA).quat, axes.ravel())
    for index, joint in enumerate(joints):
        if model.joint(index).name != joint.name:
            raise InputError(f"The scene's joints must be in the order of its MJCF, which has {joint.name} elsewhere.")
        model.dof_armature[index], model.jnt_actfrclimited[index] = joint.armature, True
        model.jnt_actfrcrange[index] = -joint.effort, joint.effort
    return model
