"""Find the fault behind a robot's log, by replaying the logged actions in the task's own model.

It runs in the task's interpreter. `request` and `findings` are what goes there and back, and `worker` receives it.

1. `channels` finds the logged values that measure the robot's state.
2. `replay` predicts each tick's values from those before it, and `observer` keeps it near the log.
3. `tolerance` says how large its errors should be, and `baseline` finds the ticks at which they are larger.
4. `plain_signs` reads stale and coarse sensors from the values themselves.
5. `models` turns each other candidate into replays. `fitting` fits one, and `contest` fits them all.
6. `verdict` decides whether the winner explains the departure, and whether a rival does too.

`investigation` takes those steps, and `diagnose` puts the result into words.
"""
