kind: isaaclab
description: Keep a pole upright on a cart for 3 s.
id: Acme-Balancer-v0
import: balancer
robot: robot
objects: {cart: robot/cart, pole: robot/pole}
observations: [joint_pos, joint_vel, last_action]
success: [alive, {signal: joint_pos.1, within: 0.1}]
violation: [fell, off_rail]
