"""Measure how well the simulator predicts real trials, and where the two differ."""
