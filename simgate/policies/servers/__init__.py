"""Policies that answer from another process."""
