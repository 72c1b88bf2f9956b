"""The parts of `simgate.isaac_tasks.scenarios`, which has a team's own task train on the scenarios."""
