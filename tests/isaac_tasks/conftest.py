"""The tests in this folder open their scenes on Isaac Lab alone, with local assets."""

import pytest


@pytest.fixture(autouse=True)
def scene_engine(local_assets):
    """Choose Isaac Lab. Every test uses this, so that none looks for remote assets."""
    return "isaaclab"
