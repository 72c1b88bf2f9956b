# Five of robosuite's tasks on a Panda with its default controller, under the observations' names in robomimic.
kind: gymnasium
id: RobosuiteTask-v0
import: robosuite_task
requirements: [robosuite==1.5.2, mujoco==3.3.0, numpy==1.26.4, h5py, gymnasium==1.4.0]
without_images: {draws: false}

# The action is the change of the gripper's position and of its rotation, and then -1 to open it or +1 to close it.
action: {gripper: 6}

# An episode succeeds, and ends, at the first of its 400 steps at which the package's own test of success is true.
success: info.success
success_for_s: 0

# The package defines nothing as unsafe. simgate still counts a force above `gate.force_limit_n`, and a dropped `part`.
violation: none
force: true

objects: {hand: gripper0_right_right_gripper}
actuators: {arm: robot0_torq_*, gripper: gripper0_*}
stages: {grasp: info.grasped, finish: info.success}

tasks:
  robosuite-lift:
    arguments: {name: Lift, grasped: cube_main}
    instruction: Lift the cube off the table.
    objects: {object: cube_main}
    part: object
  robosuite-stack:
    arguments: {name: Stack, grasped: cubeA_main}
    instruction: Stack the red cube on the green one.
    objects: {object: cubeA_main}
    part: object
  robosuite-can:
    arguments: {name: PickPlaceCan, grasped: Can_main}
    instruction: Move the can to its compartment in the other bin.
    objects: {object: Can_main}
  robosuite-square:
    arguments: {name: NutAssemblySquare, grasped: SquareNut_main}
    instruction: Drop the square nut over the square peg.
    objects: {object: SquareNut_main}
  robosuite-door:
    arguments: {name: Door, grasped: Door_latch}
    instruction: Turn the handle and open the door.
    objects: {object: Door_latch}
