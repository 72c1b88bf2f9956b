"""A UR3 that puts a peg into a hole."""
