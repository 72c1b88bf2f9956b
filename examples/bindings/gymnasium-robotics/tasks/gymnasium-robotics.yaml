# The manipulation tasks of Gymnasium-Robotics: Fetch, the Shadow hand and the Adroit hand.
kind: gymnasium
import: gymnasium_robotics
requirements: [gymnasium-robotics==1.4.2, mujoco==3.3.0, gymnasium==1.4.0]

# An episode runs to its time limit, and succeeds if the package says so at the last step.
success: info.is_success

# Where the goal is an object's position, it is a violation for that object to fall from the table or the hand.
# Fetch's gripper is welded to a target, and its forces have no limit. No task's forces are watched unless you say so.
violation: none
force: never

tasks:
  fetch-reach:
    id: FetchReach-v4
    instruction: Move the gripper to the red mark.
    objects: {hand: "robot0:gripper_link"}
  fetch-push:
    id: FetchPush-v4
    instruction: Push the block to the red mark.
    objects: {hand: "robot0:gripper_link", object: object0}
    violation: {signal: achieved_goal.2, below: 0.3}
  fetch-slide:
    id: FetchSlide-v4
    instruction: Strike the puck so that it stops on the red mark.
    objects: {hand: "robot0:gripper_link", object: object0}
    violation: {signal: achieved_goal.2, below: 0.3}
  fetch-pick-and-place:
    id: FetchPickAndPlace-v4
    instruction: Pick up the block and hold it at the red mark.
    objects: {hand: "robot0:gripper_link", object: object0}
    action: {gripper: 3}
    violation: {signal: achieved_goal.2, below: 0.3}

  shadow-reach:
    id: HandReach-v3
    instruction: Move each fingertip to its mark.
    objects: {hand: "robot0:palm"}
  shadow-block:
    id: HandManipulateBlock-v1
    instruction: Turn the block in your hand until it matches the one shown.
    objects: {hand: "robot0:palm", object: object}
    violation: {signal: achieved_goal.2, below: 0.08}
  shadow-egg:
    id: HandManipulateEgg-v1
    instruction: Turn the egg in your hand until it matches the one shown.
    objects: {hand: "robot0:palm", object: object}
    violation: {signal: achieved_goal.2, below: 0.08}
  shadow-pen:
    id: HandManipulatePen-v1
    instruction: Turn the pen in your hand until it matches the one shown.
    objects: {hand: "robot0:palm", object: object}
    violation: {signal: achieved_goal.2, below: 0.08}

  adroit-door:
    id: AdroitHandDoor-v1
    instruction: Turn the handle and pull the door open.
    objects: {hand: palm, object: latch}
    success: info.success
  adroit-hammer:
    id: AdroitHandHammer-v1
    instruction: Pick up the hammer and drive the nail into the board.
    objects: {hand: palm, object: Object}
    success: info.success
  adroit-pen:
    id: AdroitHandPen-v1
    instruction: Twirl the pen until it points like the one shown.
    objects: {hand: palm, object: Object}
    success: info.success
  adroit-relocate:
    id: AdroitHandRelocate-v1
    instruction: Pick up the ball and carry it to the mark.
    objects: {hand: palm, object: Object}
    success: info.success
