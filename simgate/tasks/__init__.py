"""The seam between the episode loop and a simulator, and the built-in tasks."""
