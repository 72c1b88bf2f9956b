# UR3 CobotOps, by Tyrovolas, Aliev, Antonelli and Stylios (UCI Machine Learning Repository, doi:10.24432/C5J891).
format: 1
kind: log
columns:
  time: Timestamp
  speed_rad_s: [Speed_J0, Speed_J1, Speed_J2, Speed_J3, Speed_J4, Speed_J5]
signals: {}  # At one sample a second, its currents and speeds are too coarse for the detectors.
flags:
  Robot_ProtectiveStop: protective_stop
  grip_lost: grip_loss
constants:
  robot: ur3-cobotops
  task: ur3-pick-place
