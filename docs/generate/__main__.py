"""Write the manual's reference pages from the code.

Usage: python docs/generate [--check]

With --check nothing is written, and the script fails if a page is out of date.
"""

import sys
from pathlib import Path

from api_page import api_page
from commands_page import commands_page
from faults_page import faults_page
from settings_page import settings_page

DOCS = Path(__file__).resolve().parents[1]
NOTICE = "<!-- `make reference` generates this page from the code. Edit the docstrings there. -->\n"


def main() -> None:
    """Write each page, or name those that differ from the code."""
    pages = {
        "api.md": api_page(),
        "commands.md": commands_page(),
        "fault-reference.md": faults_page(),
        "settings.md": settings_page(),
    }
    outdated = []
    for name, blocks in pages.items():
        text = NOTICE + "\n\n".join(block for block in blocks if block) + "\n"
        path = DOCS / name
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.is_file() or path.read_text(encoding="utf-8") != text:
            outdated.append(name)
    if outdated:
        sys.exit(f"These pages are out of date: {', '.join(outdated)}. Run `make reference`.")


main()
