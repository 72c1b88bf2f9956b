task: arm-carry
kind: python
entry: visual_servo.py:VisualServo
observations: [joint_angles, joint_velocities, load_pos, goal_pos]
action: {mode: absolute, scale: 1}
control_hz: 50
description: A scripted policy, which follows an arch over the divider and corrects its path by the camera.
