kind: isaaclab
id: Walker-Shaped-v0
import: walker_shaped
objects: {cart: robot/cart}
success: alive
violation: [fell, off_rail]
