"""Episodes that answer a question and are no evidence: reproducing incidents, sweeps and hazard curves."""
