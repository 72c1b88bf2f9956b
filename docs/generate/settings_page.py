"""The page of settings, from the models of params.yaml."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from markup import attribute_docs, code_list, docstring, table
from pydantic.fields import FieldInfo

from simgate.workspace import documents
from simgate.workspace.documents import Document
from simgate.workspace.settings import Settings

INTRODUCTION = f"""\
A workspace's settings are in `params.yaml`. A key that is left out or empty takes its default.
An unknown key is an error.

```yaml
candidate: v2
gate:
  force_limit_n: 150
  trials:
    per_stratum: 30
```

DVC reads the file too, so save it as UTF-8, and keep `paths.scenarios` and the
headings `suite`, `correlation` and `gate`.
Any YAML file that simgate reads may have up to {documents.MAX_BYTES >> 20} MiB, {documents.MAX_VALUES:,} values and \
{documents.MAX_DEPTH} levels of nesting."""
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def settings_page() -> list[str]:
    """Return the page's blocks of Markdown."""
    return ["# Settings", INTRODUCTION, *_sections(Settings, "")]


def _sections(model: type[Document], heading: str) -> Iterator[str]:
    """Yield the table of one heading of params.yaml, and then the sections of the headings below it."""
    docs = attribute_docs(model)
    rows = []
    nested: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        path = f"{heading}.{name}".removeprefix(".")
        if _is_document(field.annotation):
            nested[path] = field.annotation
            continue
        rows.append((f"`{name}`", _default(field), _allowed(field), docs[name]))
        for entry in filter(_is_document, get_args(field.annotation)):
            nested[f"{path}.NAME"] = entry
    if heading:
        yield f"## `{heading}`"
        yield docstring(model)
    yield table(("Key", "Default", "Allowed", "Meaning"), rows)
    for path, below in nested.items():
        yield from _sections(below, path)


def _is_document(annotation: Any) -> bool:
    return isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, Document)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if field.default in (None, (), {}):
        return ""
    return "`" + json.dumps(field.default).replace('"', "") + "`"


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return code_list(get_args(field.annotation))
    bounds = []
    for constraint in field.metadata:
        for name, sign in _BOUNDS.items():
            if hasattr(constraint, name):
                bounds.append(f"{sign} {getattr(constraint, name):,.10g}")
    return ", ".join(bounds)
