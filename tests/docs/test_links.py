"""The links of the README and the manual lead somewhere."""

import re

from tests.support.paths import PROJECT


def test_every_link_of_the_manual_leads_somewhere():
    links = [
        (page, *found)
        for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md"))
        for found in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.is_file(), (page, name)
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
            page,
            anchor,
        )
    assert len(links) > 100
