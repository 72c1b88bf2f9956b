"""Decisions on disk, which are the truth, and their index in MLflow."""
