"""The episode loop and all that acts on each tick. This package runs inside a rollout worker.

`episode_loop` is the way in. It runs episodes `in_turn`, or `in_waves` on an engine that keeps its arrays on a device.
Either way the policies act in a `MonitoredEnv`, which does this with each slot at each tick:

1. `monitors` read the simulator's ground truth and end the episode if it is over. `schedule` times the faults, and
   `failure_watch` recognises stalls and other failure modes.
2. `signal_pipeline`, `dither`, `images` and `instructions` turn the true observations into those that the policy gets.
3. The policy acts.
4. `signal_pipeline` and then `safety` turn its action into the command that reaches the robot.

`traces` records the ticks for a replay or a search, and `capture` records them for a dataset. `reward` scores them for
a dataset or a learner.

All that runs at each tick is written once for NumPy and torch, against `simgate.system.devices`.
"""
