"""The manual builds as a site with no broken link, and its generated pages are up to date."""

import json
import re
import subprocess
import sys

from tests.support.paths import PROJECT


def test_the_site_builds_and_its_search_knows_the_manual(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(build, cwd=PROJECT, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    index = json.loads((tmp_path / "search" / "search_index.json").read_text())
    assert "fault-reference.html#friction" in {entry["location"] for entry in index["docs"]}


def test_the_generated_pages_match_the_code():
    check = [sys.executable, PROJECT / "docs" / "generate", "--check"]
    checked = subprocess.run(check, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stderr


def test_each_source_file_that_the_manual_names_exists():
    paths = set()
    for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
        folders = "simgate|stages|flows|isaac_tasks|tests|benchmarks|examples|infra|docs"
        paths.update(re.findall(rf"(?<![\w./-])(?:{folders})/[\w/.-]+\.(?:py|md)\b", page.read_text()))
    assert len(paths) > 20
    assert [path for path in sorted(paths) if not (PROJECT / path).is_file()] == []
