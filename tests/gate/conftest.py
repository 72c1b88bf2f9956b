"""Fixtures for the tests of the gate."""

import pytest

from tests.support.family_team import untried_family


@pytest.fixture
def family(prepared, simgate, tmp_path, monkeypatch):
    """Return a team whose family of four tasks lacks only trials, and make its workspace the current folder."""
    team = prepared(untried_family).copied(tmp_path / "team", simgate)
    monkeypatch.chdir(team.root)
    return team
