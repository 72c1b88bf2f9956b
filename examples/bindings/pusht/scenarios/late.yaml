id: late
description: Commands arrive one or two steps late.
task: pusht
faults:
  # Without an onset, the pusher would head for the middle until its first command came.
  command_latency: {seconds: {uniform: [0.1, 0.2]}, onset_s: 0.2}
