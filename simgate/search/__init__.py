"""Run episodes that answer a question: searches, sweeps and hazard curves. None is evidence of a rate."""
