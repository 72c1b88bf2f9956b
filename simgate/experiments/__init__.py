"""Episodes that answer a question and decide nothing: reproducing an incident, a sweep, a replay."""
