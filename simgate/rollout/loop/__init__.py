"""The episode loop and all that acts on each tick. This package runs inside a rollout worker."""
