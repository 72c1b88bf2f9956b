id: late
task: go2-walk
faults:
  command_latency: {seconds: {uniform: [0.01, 0.03]}}
