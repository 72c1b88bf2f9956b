"""The bench's parts and their sizes. Workers import this, so it imports nothing.

An arm turns about the vertical under a servo. A part lies on the robot's deck, and a crate and a ball on the floor.
`bench-files/bench.xml` is the same bench as one MuJoCo model.
"""

STIFFNESS = 10.0
"""The servo's stiffness, in N m/rad."""
DAMPING = 2.0
"""The servo's damping, in N m s/rad."""
EFFORT = 20.0
"""The servo's highest torque, in N m."""
ARMATURE = 0.05
"""The inertia of the servo's rotor, in kg m²."""
INERTIA = 0.105
"""The inertia of the arm and the rotor about the joint, in kg m²."""
TARGET_RAD = 0.5
"""The angle to which the bench's policy turns the arm."""

CRATE_KG = 1.0
FRICTION = 0.5
HALF_M = 0.05
"""Half of the crate's side, and the ball's radius."""
INSTRUCTION_TEXT = "Turn the arm slowly to its goal and keep it there without touching either box or ball."
PERIOD_S = 0.04
GRAVITY = 9.81

ROBOT = f"""
    <body name="robot">
      <geom type="box" size="0.3 0.3 0.05" pos="0 -0.6 0.06" mass="5"/>
      <body name="arm" pos="0 0 0.3">
        <joint name="turn" axis="0 0 1" range="-3 3" armature="{ARMATURE}"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.4 0 0" mass="1"/>
      </body>
    </body>"""
GEOMS = {
    "crate": f'<geom type="box" size="0.05 0.05 0.05" mass="1" friction="{FRICTION}" rgba="0.9 0.05 0.05 1"/>',
    "ball": f'<geom type="sphere" size="0.05" mass="1" friction="{FRICTION}" rgba="0.1 0.7 0.1 1"/>',
    "part": f'<geom type="box" size="0.02 0.02 0.02" mass="0.2" friction="{FRICTION}"/>',
}
SPOTS = {"crate": (-1.0, 0.0, 0.05), "ball": (-2.0, 0.0, 0.05), "part": (0.0, -0.6, 0.13)}
"""Where each object starts, in m."""
EYE = (-0.9, -0.4, 0.4)
"""Where the camera is, in m."""
AIM = (-0.92, 0.0, 0.0)
"""The point at which the camera looks, in m."""
