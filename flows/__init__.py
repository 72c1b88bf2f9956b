"""Prefect flows. Prefect decides when things run, and DVC decides what needs to."""
