"""The workspace with a past that the tests of the ledger share."""

import pytest

from tests.support.decisions import tell_story


@pytest.fixture(scope="session")
def told(prepared):
    """Return the one original `Story`, which no test may change."""
    return prepared(tell_story)


@pytest.fixture
def story(told, tmp_path, monkeypatch):
    """Copy the workspace with three decisions, and make the copy the current folder."""
    copy = told.copied(tmp_path / "team")
    monkeypatch.chdir(copy.root)
    return copy
