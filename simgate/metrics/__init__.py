"""Metrics: the numbers besides success by which a team judges an episode."""
