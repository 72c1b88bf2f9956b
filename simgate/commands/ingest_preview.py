"""`simgate ingest --preview`: show how files would be read, and change nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from simgate.commands.layout import highlight, table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.preview import FilePreview, Previewer
from simgate.policies.checkpoints import read_checkpoints
from simgate.system.text import count, printable
from simgate.workspace.folder import WorkspaceFolder

MAX_FILES = 20
_MAX_REASONS = 5
_MAX_CELL_CHARACTERS = 48
_INTERNAL_COLUMNS = ("id", "group", "evidence", "clip", "source_sha256", "taken_at", "batch", "first_batch")
_NOT_IN_THE_TEXT = ("sheet", "details")


def preview_files(
    workspace: WorkspaceFolder, paths: Sequence[str], mapping_for: Callable[[str], SourceMapping]
) -> CommandOutput:
    """Preview the first files at these paths. The exit status says whether any of them would be refused."""
    previewer = Previewer(workspace, mapping_for, read_checkpoints(workspace))
    files = previewer.files_at(paths)
    previews = [previewer.preview(source, file) for source, file in files[:MAX_FILES]]
    not_previewed = len(files) - len(previews)

    lines = [line for preview in previews if not preview.refusal for line in _preview_lines(preview)]
    if not files:
        lines.append("There is no table or log there.")
    if not_previewed:
        lines.append(f"{count(not_previewed, 'more file')} not previewed. Name any of them to see it.")
    lines.append("This is a preview. Nothing was stored.")
    errors = [f"{preview.source}: {preview.refusal}" for preview in previews if preview.refusal]
    document = {"preview": list(map(_preview_json, previews)), "not_previewed": not_previewed}
    return CommandOutput(document, lines, InputError.exit_status if errors else 0, errors)


def _preview_json(preview: FilePreview) -> dict[str, object]:
    return {
        "source": preview.source,
        "refusal": preview.refusal,
        "kind": preview.kind,
        "rows": preview.rows,
        "new": preview.new,
        "quarantined": len(preview.quarantine),
        "quarantine": preview.quarantine.select("sheet", "row", "reason").head(_MAX_REASONS).to_dicts(),
        "columns": list(map(asdict, preview.columns)),
        "unread_columns": [column.header for column in preview.columns if not column.read_as],
        "notes": list(preview.notes),
        "first_rows": _first_rows(preview),
    }


def _first_rows(preview: FilePreview) -> list[dict[str, Any]]:
    """Return the first records, without the columns that none of them fills."""
    records = preview.first_records.drop(_INTERNAL_COLUMNS, strict=False)
    filled = records.select(column.name for column in records if column.count())
    return [
        {name: value.isoformat() if isinstance(value, datetime) else value for name, value in row.items()}
        for row in filled.iter_rows(named=True)
    ]


def _preview_lines(preview: FilePreview) -> Iterator[str]:
    contents = "a log" if preview.kind == "log" else preview.kind
    added = count(preview.new, "trial" if preview.kind == "trials" else "incident")
    yield highlight(
        printable(
            f"{preview.source}: {count(preview.rows, preview.unit)} of {contents}. "
            f"It would add {added}, and quarantine {count(len(preview.quarantine), preview.unit)}."
        )
    )
    if preview.columns:
        unread = "text, for triage" if preview.kind == "incidents" else "not read"
        cells = [(_shortened(column.header), column.read_as or unread, column.because) for column in preview.columns]
        yield from _indented(table(("column", "read as", "by"), cells))
    # The table has said which columns are read.
    yield from _indented([note for note in preview.notes if not (preview.columns and note.startswith("Columns "))])

    rows = _first_rows(preview)
    if rows:
        names = [name for name in rows[0] if name not in _NOT_IN_THE_TEXT and any(row[name] != [] for row in rows)]
        names.sort(key=lambda name: (name != "row", name in ("description", "notes")))
        yield from _indented(table(names, [[_shortened(row[name]) for name in names] for row in rows]))
    reasons = preview.quarantine.unique("reason", keep="first", maintain_order=True).head(_MAX_REASONS)
    yield from _indented([f"Row {row}: {reason}" for row, reason in reasons.select("row", "reason").iter_rows()])
    yield ""


def _indented(lines: Sequence[str]) -> list[str]:
    """Return a paragraph of lines under a file's heading."""
    return ["", *(f"  {printable(line)}" for line in lines)] if lines else []


def _shortened(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(f"{score['name']} {score['value']:.3g}" for score in value)
    text = "" if value is None else str(value)
    return text if len(text) <= _MAX_CELL_CHARACTERS else text[: _MAX_CELL_CHARACTERS - 1] + "…"
