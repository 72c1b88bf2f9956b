"""The manual builds as a site with no broken link, and its generated pages are up to date."""

import re
import shutil
import subprocess
import sys

from tests.support.paths import PROJECT, SCRIPTS


def build_site(folder):
    return subprocess.run(
        [SCRIPTS / "zensical", "build", "--strict"], cwd=folder, capture_output=True, text=True, check=False
    )


def test_the_site_builds_with_a_search_and_a_broken_link_fails_it(tmp_path):
    shutil.copytree(PROJECT / "docs", tmp_path / "docs")
    shutil.copy(PROJECT / "mkdocs.yml", tmp_path)
    built = build_site(tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr
    assert "fault-reference.html#friction" in (tmp_path / ".site" / "search.json").read_text()

    with (tmp_path / "docs" / "index.md").open("a") as page:
        page.write("\n[A link to no heading](gate.md#nowhere)\n")
    assert build_site(tmp_path).returncode != 0


def test_every_page_is_in_the_sites_navigation():
    listed = re.findall(r"- ([\w-]+\.md)", (PROJECT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(page.name for page in PROJECT.glob("docs/*.md"))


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
