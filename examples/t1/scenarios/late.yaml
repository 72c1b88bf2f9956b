id: late
task: t1-walk
faults:
  command_latency: {seconds: {uniform: [0, 0.04]}}
