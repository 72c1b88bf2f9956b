"""Robot logs of every format, read into recordings."""
