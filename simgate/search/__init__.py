"""Run episodes that answer a question: reproducing incidents, sweeps and hazard curves. None is evidence of a rate."""
