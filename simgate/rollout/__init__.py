"""Running episodes: the loop, the monitors, the engines, the workers and the episode store."""
