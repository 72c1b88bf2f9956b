"""A change to what a workspace tests: its facts, its id and its wording."""
