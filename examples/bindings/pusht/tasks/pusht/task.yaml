# PushT, with the observations that LeRobot's policies for it take: pixels, agent_pos and environment_state.
kind: gymnasium
id: PushTTask-v0
import: pusht_task
requirements: [gym-pusht==0.1.8, pymunk==6.11.1, gymnasium==1.4.0]
without_images: {draws: false}
instruction: Push the T until it covers its outline.

# The action is the point, in pixels, that the pusher moves toward.
action: {rest: [256, 256], stop: hold}

# An episode succeeds, and ends, once the T covers more than 95% of its outline within 300 steps.
success: info.is_success
success_for_s: 0
violation: none   # Nothing in the scene can be harmed.
stages:
  touch: info.n_contacts
  cover_half: {signal: info.coverage, above: 0.5}
  align: info.is_success
metrics:
  coverage: {reduce: max, range: [0, 1], better: higher}

# PushT is not built on MuJoCo, so its physical faults are parameters.
parameters:
  sliding: {default: 0, range: [0, 0.9], harder: higher}   # The share of its speed that the T keeps after a second.
  mass_offset: {default: 0, range: [-40, 40], unit: px, harder: farther}   # Of the T's centre of mass, along its stem.
  pusher_gain: {default: 1, range: [0.2, 1], harder: lower}   # The pusher's stiffness, as a share of the nominal.
