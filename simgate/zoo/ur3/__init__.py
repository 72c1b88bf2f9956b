"""A UR3 with a parallel gripper, and what it is asked to do."""
