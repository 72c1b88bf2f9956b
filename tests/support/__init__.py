"""Builders and constants that tests share, in modules named for what they build. Fixtures are in conftest.py."""
