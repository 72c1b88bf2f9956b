"""The tests in this folder open their scenes on MuJoCo alone."""

import pytest


@pytest.fixture
def scene_engine():
    """Choose MuJoCo."""
    return "mujoco"
