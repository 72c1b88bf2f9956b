"""Count the cores that this process may use."""

import os


def usable_cores() -> int:
    """Return how many cores the process may run on, which `taskset` or a batch system may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
