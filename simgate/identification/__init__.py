"""Measure how each joint of a robot follows its commands."""
