"""Meta-World's scripted experts as one policy, which learns its task from the instruction alone."""

import difflib
import functools
import warnings
from typing import Any

import numpy as np
from metaworld.policies import ENV_POLICY_MAP

TASKS = {
    "Lift the ring by its handle and lower it over the peg.": "assembly-v3",
    "Drop the ball through the hoop.": "basketball-v3",
    "Move the cube from one bin to the other.": "bin-picking-v3",
    "Put the lid on the box.": "box-close-v3",
    "Press the button from the front.": "button-press-v3",
    "Press the button from above.": "button-press-topdown-v3",
    "Reach over the wall and press the button from above.": "button-press-topdown-wall-v3",
    "Reach past the wall and press the button from the front.": "button-press-wall-v3",
    "Start the coffee machine.": "coffee-button-v3",
    "Take the mug away from the coffee machine.": "coffee-pull-v3",
    "Slide the mug under the coffee machine.": "coffee-push-v3",
    "Turn the dial.": "dial-turn-v3",
    "Lift the ring off the peg.": "disassemble-v3",
    "Swing the door shut.": "door-close-v3",
    "Turn the knob to lock the door.": "door-lock-v3",
    "Pull the door open by its handle.": "door-open-v3",
    "Turn the knob back to unlock the door.": "door-unlock-v3",
    "Push the drawer shut.": "drawer-close-v3",
    "Pull the drawer out.": "drawer-open-v3",
    "Turn the tap off.": "faucet-close-v3",
    "Turn the tap on.": "faucet-open-v3",
    "Drive the nail in with the hammer.": "hammer-v3",
    "Lower the block into the hole in the table.": "hand-insert-v3",
    "Push down the handle that faces you.": "handle-press-v3",
    "Push down the handle that faces sideways.": "handle-press-side-v3",
    "Raise the handle that faces you.": "handle-pull-v3",
    "Raise the handle that faces sideways.": "handle-pull-side-v3",
    "Swing the lever up.": "lever-pull-v3",
    "Pick up the peg and slide it sideways into its hole.": "peg-insert-side-v3",
    "Pull the plug sideways out of its socket.": "peg-unplug-side-v3",
    "Lift the block out of the hole.": "pick-out-of-hole-v3",
    "Pick up the puck and hold it at the target.": "pick-place-v3",
    "Carry the puck over the wall to the target.": "pick-place-wall-v3",
    "Slide the plate forward into the goal.": "plate-slide-v3",
    "Draw the plate back out of the goal.": "plate-slide-back-v3",
    "Draw the plate sideways out of the goal.": "plate-slide-back-side-v3",
    "Slide the plate sideways into the goal.": "plate-slide-side-v3",
    "Push the puck to the target.": "push-v3",
    "Bring the puck back toward you, to the target.": "push-back-v3",
    "Push the puck around the wall to the target.": "push-wall-v3",
    "Move the gripper to the target.": "reach-v3",
    "Move the gripper over the wall to the target.": "reach-wall-v3",
    "Put the block on the shelf.": "shelf-place-v3",
    "Knock the football into the net.": "soccer-v3",
    "Hook the flask with the stick and drag it to the target.": "stick-pull-v3",
    "Use the stick to push the flask to the target.": "stick-push-v3",
    "Sweep the block to the edge of the table.": "sweep-v3",
    "Sweep the block into the hole.": "sweep-into-v3",
    "Slide the window shut.": "window-close-v3",
    "Slide the window open.": "window-open-v3",
}
_TERMS = ("agent_pos", "objects", "previous", "goal")

warnings.filterwarnings("ignore", "Constant.s. may be too high")  # The experts count on their actions being clipped.


def act(observations: dict[str, Any]) -> Any:
    """Return the action of the expert that the instruction asks for. If it asks for none, stand still."""
    expert = _expert_for(observations["instruction"])
    if expert is None:
        return np.zeros(4)
    return expert.get_action(np.concatenate([observations[name] for name in _TERMS]))


@functools.cache
def _expert_for(instruction: str) -> Any:
    """Return the expert whose wording is spelled most like the instruction, or None if none comes close."""
    wordings = difflib.get_close_matches(instruction, TASKS, n=1)
    return ENV_POLICY_MAP[TASKS[wordings[0]]]() if wordings else None
