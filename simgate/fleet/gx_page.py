"""Render Data Docs as one page that needs no network. It runs in `gx_worker`, which has Great Expectations loaded.

Great Expectations renders the validation's sections. Its page around them loads scripts, styles and images from the
internet, so ours replaces that.
"""

import html
from typing import Any

_MARKUP = "<>&\"'$"
"""Great Expectations escapes only some of the text that it renders, and reads `$` as the start of a placeholder."""
_PRIVATE_USE = 0xF0000
_MASK = {ord(character): _PRIVATE_USE + ord(character) for character in _MARKUP}
_UNMASK = {_PRIVATE_USE + ord(character): html.escape(character) for character in _MARKUP}

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>Data Docs: {{ source | e }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #212529; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: 0; overflow-wrap: anywhere }
h2, h5 { font-size: 1.1rem; margin: 1.6rem 0 .4rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .35rem .6rem; border-bottom: 1px solid #dee2e6 }
td { overflow-wrap: anywhere }
th { background: #f3f4f6; white-space: nowrap }
.ge-section .row > div > table > thead th:first-child { width: 3.5rem }
.ge-section .row > div > table > thead th:last-child { width: 28% }
td table { margin-top: .4rem; font-size: .9em }
.badge { background: #e9ecef; border-radius: .25rem; padding: 0 .3rem }
.text-danger { color: #b02a37 }
.text-success { color: #146c43 }
.fa-times::before, .fa-check-circle::before { font-style: normal; font-weight: 600 }
.fa-times::before { content: "Fail" }
.fa-check-circle::before { content: "Pass" }
.cooltip > .top { display: none }
code { font-size: .85em }
</style>
</head>
<body>
<h1>{{ source | e }}</h1>
<p>{{ account | e }}</p>
{% for section in sections %}{% set section_loop = loop %}{% include 'section.j2' %}{% endfor %}
<h2>Rows in quarantine{% if quarantined > rows | length %} (the first {{ rows | length }}){% endif %}</h2>
<table>
<thead><tr><th>Row</th><th>Reason</th><th>Cells</th></tr></thead>
{% for row in rows %}
<tr><td style="white-space: nowrap">{{ (row.sheet or "") | e }} {{ row.row }}</td><td>{{ row.reason | e }}</td>
<td><code>{{ (row.cells or "") | e }}</code></td></tr>
{% endfor %}
</table>
<p>Validated and rendered by Great Expectations {{ ge_version }}.</p>
</body>
</html>
"""


class PageRenderer:
    """Renders Data Docs. One instance compiles each template once, for all its pages."""

    def __init__(self) -> None:
        from great_expectations.render.renderer.column_section_renderer import ValidationResultsColumnSectionRenderer
        from great_expectations.render.view.view import DefaultJinjaPageView

        self._sections: Any = ValidationResultsColumnSectionRenderer()
        self._template = DefaultJinjaPageView().env.from_string(_PAGE)

    def render(self, validations: list[dict[str, Any]], **page_text: object) -> str:
        """Return the HTML, with a section for each column. `page_text` has the other values that _PAGE uses."""
        from great_expectations.core import ExpectationValidationResult
        from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

        results_by_column: dict[str | None, list[Any]] = {}
        for validation in _masked(validations):
            configuration = ExpectationConfiguration(
                type=validation["type"], kwargs=validation["kwargs"], description=validation["description"]
            )
            result = ExpectationValidationResult(
                success=validation["success"], expectation_config=configuration, result=validation["result"]
            )
            results_by_column.setdefault(validation["kwargs"].get("column"), []).append(result)
        sections = [self._sections.render(results).to_json_dict() for results in results_by_column.values()]
        page: str = self._template.render(sections=sections, **page_text)
        return page.translate(_UNMASK)


def _masked(value: Any) -> Any:
    """Swap the markup characters in all text for private-use ones, which _UNMASK escapes in the finished page."""
    if isinstance(value, str):
        return value.translate(_MASK)
    if isinstance(value, list):
        return [_masked(element) for element in value]
    if not isinstance(value, dict):
        return value
    masked = {_masked(key): _masked(element) for key, element in value.items()}
    if value.get("operator") in ("<", "<=", ">", ">="):  # Great Expectations has to parse a condition's operator.
        masked["operator"] = value["operator"]
    return masked
