id: flat
task: go2-walk
mirrors: flat
accept:
  metrics: {tracking_error: {at_most: 0.15}}
