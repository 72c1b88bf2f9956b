"""Find the fault behind a robot's log, by replaying the logged actions in the task's own model."""
