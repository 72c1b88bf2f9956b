kind: mujoco
model: bench.xml
entry: bench_class.py:Bench
period_s: 0.04
tool: arm
people: true
obstacle: {position_m: [0.3, 0.1, 0], thickness_m: 0.02}
time_limit_s: 1
action: {gripper: 0}
part: part
objects: {crate: crate, ball: ball, part: part}
actuators: {arm: turn}
cameras: {rgb: [48, 48]}
metrics:
  true_angle: {reduce: last, range: [-3, 3], better: higher}
parameters:
  ball_x_m: {default: -2, range: [-3, 3]}
  ball_z_m: {default: 0.05, range: [0.05, 1]}
