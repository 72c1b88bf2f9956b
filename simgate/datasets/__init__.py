"""Training data from scenarios."""
