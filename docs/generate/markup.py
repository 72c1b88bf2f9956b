"""Read docstrings, and lay them out as Markdown."""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, or no text at all if it has no rows."""
    lines = [_table_line(row) for row in rows]
    if not lines:
        return ""
    return "\n".join([_table_line(headers), "|" + "---|" * len(headers), *lines])


def _table_line(cells: Sequence[str]) -> str:
    escaped = [" ".join(cell.split()).replace("|", "\\|") for cell in cells]
    return "| " + " | ".join(escaped) + " |"


def code_list(names: Iterable[object]) -> str:
    """Return names as code, separated by commas."""
    return ", ".join(f"`{name}`" for name in names)


def with_links(text: str) -> str:
    """Turn each mention of a page, such as docs/gate.md, into a link."""
    return re.sub(r"`?\bdocs/([\w-]+\.md)`?", r"[\1](\1)", text)


def docstring(documented: object) -> str:
    """Return an object's docstring as Markdown. Its `Args:` become a list, and its `Returns:` a paragraph."""
    paragraphs = []
    for paragraph in (inspect.getdoc(documented) or "").split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if heading == "Args:":
            paragraphs.append(re.sub(r"(?m)^(\w+):", r"- `\1`:", textwrap.dedent(body)))
        elif heading in ("Returns:", "Raises:", "Yields:"):
            paragraphs.append(f"**{heading}** {textwrap.dedent(body)}")
        else:
            paragraphs.append(paragraph)
    return with_links("\n\n".join(paragraphs))


def attribute_docs(documented: type) -> dict[str, str]:
    """Return the docstrings of a class's attributes, those of its simgate bases too. Each is the string after one."""
    docs: dict[str, str] = {}
    for base in reversed(documented.__mro__):
        if base.__module__.startswith("simgate"):
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            assert isinstance(definition, ast.ClassDef)
            docs |= assignment_docs(definition.body)
    return docs


def assignment_docs(statements: Sequence[ast.stmt]) -> dict[str, str]:
    """Return, by name, the string that follows each assignment among the statements."""
    docs = {}
    for statement, following in itertools.pairwise(statements):
        if not (isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)):
            continue
        text = with_links(inspect.cleandoc(str(following.value.value)))
        if isinstance(statement, ast.AnnAssign):
            docs[ast.unparse(statement.target)] = text
        elif isinstance(statement, ast.Assign):
            docs[ast.unparse(statement.targets[0])] = text
    return docs
