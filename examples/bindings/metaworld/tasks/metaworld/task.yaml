# Meta-World's 50 tasks, with the goal visible and a new start in each episode.
kind: gymnasium
id: MetaWorldTask-v0
import: metaworld_task
requirements: [metaworld==3.1.2, mujoco==3.3.0, gymnasium==1.4.0]

# The package's 39 values, in its order. `previous` is the first two terms as they were one step ago.
observations: {agent_pos: 4, objects: 14, previous: 18, goal: 3}
cameras: {corner2: [224, 224]}   # Drawn only for a policy that takes it.
action: {gripper: 3}

# An episode succeeds, and ends, at the first of its 500 steps that the package calls a success.
success: info.success
success_for_s: 0

# Meta-World defines nothing as unsafe. Its hand is welded to a target and has no limit on its force, so the forces of
# its contacts say nothing about a real arm.
violation: none
force: never

objects: {wrist: right_l6}

# A task has stages only where the package's `near_object` and `grasp_success` mean what they say. In the others they
# are constants, or terms of the reward.
tasks:
  metaworld-assembly:
    arguments: {name: assembly-v3}
    instruction: Lift the ring by its handle and lower it over the peg.
    objects: {object: asmbly_peg}
  metaworld-basketball:
    arguments: {name: basketball-v3}
    instruction: Drop the ball through the hoop.
    objects: {object: basketball}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-bin-picking:
    arguments: {name: bin-picking-v3}
    instruction: Move the cube from one bin to the other.
    objects: {object: objA}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-box-close:
    arguments: {name: box-close-v3}
    instruction: Put the lid on the box.
    objects: {object: top_link}
  metaworld-button-press:
    arguments: {name: button-press-v3}
    instruction: Press the button from the front.
    objects: {object: button}
  metaworld-button-press-topdown:
    arguments: {name: button-press-topdown-v3}
    instruction: Press the button from above.
    objects: {object: button}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-button-press-topdown-wall:
    arguments: {name: button-press-topdown-wall-v3}
    instruction: Reach over the wall and press the button from above.
    objects: {object: button}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-button-press-wall:
    arguments: {name: button-press-wall-v3}
    instruction: Reach past the wall and press the button from the front.
    objects: {object: button}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-coffee-button:
    arguments: {name: coffee-button-v3}
    instruction: Start the coffee machine.
    objects: {object: cmbutton}
  metaworld-coffee-pull:
    arguments: {name: coffee-pull-v3}
    instruction: Take the mug away from the coffee machine.
    objects: {object: mug}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-coffee-push:
    arguments: {name: coffee-push-v3}
    instruction: Slide the mug under the coffee machine.
    objects: {object: mug}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-dial-turn:
    arguments: {name: dial-turn-v3}
    instruction: Turn the dial.
    stages: {approach: info.near_object, finish: info.success}
  metaworld-disassemble:
    arguments: {name: disassemble-v3}
    instruction: Lift the ring off the peg.
    objects: {object: asmbly_peg}
  metaworld-door-close:
    arguments: {name: door-close-v3}
    instruction: Swing the door shut.
    objects: {object: door_link}
  metaworld-door-lock:
    arguments: {name: door-lock-v3}
    instruction: Turn the knob to lock the door.
    objects: {object: lock_link}
  metaworld-door-open:
    arguments: {name: door-open-v3}
    instruction: Pull the door open by its handle.
    objects: {object: door_link}
  metaworld-door-unlock:
    arguments: {name: door-unlock-v3}
    instruction: Turn the knob back to unlock the door.
    objects: {object: lock_link}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-drawer-close:
    arguments: {name: drawer-close-v3}
    instruction: Push the drawer shut.
    objects: {object: drawer_link}
  metaworld-drawer-open:
    arguments: {name: drawer-open-v3}
    instruction: Pull the drawer out.
    objects: {object: drawer_link}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-faucet-close:
    arguments: {name: faucet-close-v3}
    instruction: Turn the tap off.
    objects: {object: faucet_link2}
  metaworld-faucet-open:
    arguments: {name: faucet-open-v3}
    instruction: Turn the tap on.
    objects: {object: faucet_link2}
  metaworld-hammer:
    arguments: {name: hammer-v3}
    instruction: Drive the nail in with the hammer.
    objects: {object: hammer}
  metaworld-hand-insert:
    arguments: {name: hand-insert-v3}
    instruction: Lower the block into the hole in the table.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-handle-press:
    arguments: {name: handle-press-v3}
    instruction: Push down the handle that faces you.
    objects: {object: handle_link}
  metaworld-handle-press-side:
    arguments: {name: handle-press-side-v3}
    instruction: Push down the handle that faces sideways.
    objects: {object: handle_link}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-handle-pull:
    arguments: {name: handle-pull-v3}
    instruction: Raise the handle that faces you.
    objects: {object: handle_link}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-handle-pull-side:
    arguments: {name: handle-pull-side-v3}
    instruction: Raise the handle that faces sideways.
    objects: {object: handle_link}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-lever-pull:
    arguments: {name: lever-pull-v3}
    instruction: Swing the lever up.
    objects: {object: lever_link1}
  metaworld-peg-insert-side:
    arguments: {name: peg-insert-side-v3}
    instruction: Pick up the peg and slide it sideways into its hole.
    objects: {object: peg}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-peg-unplug-side:
    arguments: {name: peg-unplug-side-v3}
    instruction: Pull the plug sideways out of its socket.
    objects: {object: plug}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-pick-out-of-hole:
    arguments: {name: pick-out-of-hole-v3}
    instruction: Lift the block out of the hole.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-pick-place:
    arguments: {name: pick-place-v3}
    instruction: Pick up the puck and hold it at the target.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-pick-place-wall:
    arguments: {name: pick-place-wall-v3}
    instruction: Carry the puck over the wall to the target.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-plate-slide:
    arguments: {name: plate-slide-v3}
    instruction: Slide the plate forward into the goal.
    objects: {object: puck}
  metaworld-plate-slide-back:
    arguments: {name: plate-slide-back-v3}
    instruction: Draw the plate back out of the goal.
    objects: {object: puck}
  metaworld-plate-slide-back-side:
    arguments: {name: plate-slide-back-side-v3}
    instruction: Draw the plate sideways out of the goal.
    objects: {object: puck}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-plate-slide-side:
    arguments: {name: plate-slide-side-v3}
    instruction: Slide the plate sideways into the goal.
    objects: {object: puck}
  metaworld-push:
    arguments: {name: push-v3}
    instruction: Push the puck to the target.
    objects: {object: obj}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-push-back:
    arguments: {name: push-back-v3}
    instruction: Bring the puck back toward you, to the target.
    objects: {object: obj}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-push-wall:
    arguments: {name: push-wall-v3}
    instruction: Push the puck around the wall to the target.
    objects: {object: obj}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-reach:
    arguments: {name: reach-v3}
    instruction: Move the gripper to the target.
  metaworld-reach-wall:
    arguments: {name: reach-wall-v3}
    instruction: Move the gripper over the wall to the target.
  metaworld-shelf-place:
    arguments: {name: shelf-place-v3}
    instruction: Put the block on the shelf.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-soccer:
    arguments: {name: soccer-v3}
    instruction: Knock the football into the net.
    objects: {object: soccer_ball1}
  metaworld-stick-pull:
    arguments: {name: stick-pull-v3}
    instruction: Hook the flask with the stick and drag it to the target.
    objects: {object: objGeom}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-stick-push:
    arguments: {name: stick-push-v3}
    instruction: Use the stick to push the flask to the target.
    objects: {object: objGeom}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-sweep:
    arguments: {name: sweep-v3}
    instruction: Sweep the block to the edge of the table.
    objects: {object: objGeom}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-sweep-into:
    arguments: {name: sweep-into-v3}
    instruction: Sweep the block into the hole.
    objects: {object: obj}
    stages: {approach: info.near_object, grasp: info.grasp_success, finish: info.success}
  metaworld-window-close:
    arguments: {name: window-close-v3}
    instruction: Slide the window shut.
    objects: {object: windowb_a}
    stages: {approach: info.near_object, finish: info.success}
  metaworld-window-open:
    arguments: {name: window-open-v3}
    instruction: Slide the window open.
    objects: {object: windowb_a}
    stages: {approach: info.near_object, finish: info.success}
