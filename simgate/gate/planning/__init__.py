"""From `insufficient` to the next step: which trials to run, and their sheet."""
