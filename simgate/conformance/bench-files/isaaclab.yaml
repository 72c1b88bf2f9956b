kind: isaaclab
id: ConformanceBench-Isaac-v0
import: bench_registered
success: alive
violation: none
time_limit_s: 1
action: {gripper: 0}
part: part
objects: {crate: crate, ball: ball, part: part, floor: floor/floor}
metrics:
  true_angle: {signal: angle, reduce: last, range: [-3, 3], better: higher}
parameters:
  ball_z_m: {default: 0, range: [0, 1], set: events.lift.params.pose_range.z}
