"""The fault catalogue: what a scenario may change about an episode."""
