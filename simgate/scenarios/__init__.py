"""Scenarios: how they are written, drawn into episodes, joined into a suite, and compared with an earlier suite."""
