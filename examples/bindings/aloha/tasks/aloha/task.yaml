# ALOHA's two tasks, with the observations that LeRobot's policies for them take: pixels.top and agent_pos.
kind: gymnasium
id: AlohaTask-v0
import: aloha_task
requirements: [gym-aloha==0.1.3, dm-control==1.0.54, mujoco==4.2.0, gymnasium==1.4.0]
without_images: {draws: false}

# For each arm: six joint angles in rad, and the gripper from 0 (shut) to 1. At rest the arms are in their start pose.
action:
  rest: [0, -0.96, 1.16, 0, -0.3, 0, 0.1, 0, -0.96, 1.16, 0, -0.3, 0, 0.1]
  gripper: [6, 13]
  stop: hold

# An episode succeeds, and ends, when the package's reward reaches 4 within 400 steps. The lower rewards are the stages.
success: info.is_success
success_for_s: 0

# The package defines nothing as unsafe. simgate still counts a force above `gate.force_limit_n`, and a dropped `part`.
violation: none
force: true

tasks:
  aloha-transfer-cube:
    arguments: {task: transfer_cube}
    instruction: Pick up the cube with the right arm and hand it to the left.
    objects: {object: box}
    part: object
    stages:
      touch: {signal: reward, above: 0.5}
      lift: {signal: reward, above: 1.5}
      hand_over: info.is_success
  aloha-insertion:
    arguments: {task: insertion}
    instruction: Pick up the peg and the socket, and slide one into the other.
    objects: {object: peg, socket: socket}
    part: object
    stages:
      touch: {signal: reward, above: 0.5}
      lift: {signal: reward, above: 1.5}
      meet: {signal: reward, above: 2.5}
      insert: info.is_success
