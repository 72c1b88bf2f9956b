"""The tutorial works as written on the real Go1 policy, and prints what it shows. It fetches the model with pip."""

import re
import shutil

import pytest

from tests.support.manual_pages import decision_in, follow
from tests.support.paths import PROJECT

pytestmark = pytest.mark.manual


def shown_lines(page):
    """Return the lines of output that a page shows, which are those of its `text` blocks."""
    blocks = re.findall(r"(?ms)^```text\n(.*?)^```", page.read_text())
    return [line for block in blocks for line in block.splitlines() if line.strip(" .")]


def pattern_of(line):
    """Return a pattern for the stable words of a line.

    `...` matches any text. A word with a digit matches any word, since dates, ids, times and counts vary.
    """
    parts = []
    for part in line.split("..."):
        words = [r"\S+" if re.search(r"\d", word) else re.escape(word) for word in part.split()]
        parts.append(" ".join(words))
    return ".*?".join(parts)


def test_the_tutorial_goes_from_insufficient_to_hold_and_prints_what_it_shows(tmp_path, prefect_url, public_data):
    shutil.copy(public_data / "policies/go1/go1_policy.onnx", tmp_path)

    printed = follow("tutorial.md", tmp_path, PREFECT_API_URL=prefect_url)

    verdict, checks = decision_in(tmp_path / "go1")
    held = [name for name, status in checks.items() if status == "hold"]
    assert verdict == "hold"
    assert any(name.startswith("violations/fall-command-latency") for name in held)
    assert checks["success/heavy-load"] == checks["violations/heavy-load"] == "pass"
    assert checks["trials/loaded"] == "insufficient"
    assert "it has 0 of the 60 real trials" in printed

    tutorial_lines = shown_lines(PROJECT / "docs" / "tutorial.md")
    readme_lines = shown_lines(PROJECT / "README.md")  # The README quotes the tutorial's verdict.
    assert tutorial_lines and readme_lines
    assert [line for line in tutorial_lines + readme_lines if not re.search(pattern_of(line), printed)] == []
