"""Draft a mapping for a table that is ambiguous, with all filled in that simgate can guess."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from simgate.fleet.fields import ALL_FIELDS, TableKind
from simgate.fleet.headers import REQUIRED_FIELDS, list_headers
from simgate.fleet.inference import is_outcome, sample_of, suggest_columns
from simgate.fleet.logs import naming
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import word_key
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.workspace import documents
from simgate.workspace.storage import write_atomic

_HEADING = "A mapping to start from, for --source:\n"
_ADVICE = "# simgate guessed this. Check each line, and replace the words in capitals.\n"
_DRAFTS_FOLDER = "drafts"
_MOST_WORDS = 12
_LONGEST_FILE_NAME = 60


def starter_advice(sheet: Sheet, mapping: SourceMapping, kind: TableKind, columns: Mapping[str, Sequence[int]]) -> str:
    """Return the end of an error message: the table's columns, and a mapping for the user to finish.

    `columns` are those that are known. The draft keeps all that `mapping` says.
    """
    # A sheet's only outcome may be a code.
    taken = [index for name, indices in columns.items() if name != "code" for index in indices]
    suggested = suggest_columns(sheet, kind, {*columns, *mapping.constants}, taken)
    columns = {name: indices for name, indices in columns.items() if indices[0] not in suggested.values()}
    columns |= {name: [index] for name, index in suggested.items()}
    headers = {name: _headers_of(sheet, indices) for name, indices in columns.items()}
    constants = dict(mapping.constants)
    for first, *others in REQUIRED_FIELDS[kind]:
        if not {first, *others}.isdisjoint({*columns, *constants}):
            continue
        if first in ("checkpoint", "task"):
            constants[first] = "NAME"
        else:
            headers[first] = "COLUMN"

    draft = {"kind": kind} | mapping.model_dump(mode="json", exclude_defaults=True, exclude={"kind"})
    draft["columns"] = {name: headers[name] for name in ALL_FIELDS if name in headers}
    if constants:
        draft["constants"] = constants
    unknown_words = _unknown_outcomes(sheet, columns["success"][0], mapping) if "success" in columns else {}
    if unknown_words:
        draft["words"] = mapping.words | {"success": mapping.words.get("success", {}) | unknown_words}
    if kind == "log" and not (mapping.signals or mapping.flags or naming.guess_signals(sheet.headers)):
        draft["signals"] = {"command": "PREFIX*", "position": "PREFIX*"}
        draft["flags"] = {"COLUMN": "grip_loss"}
    return f"Its columns are: {list_headers(sheet.headers)}.\n{_HEADING}{documents.dump(draft).rstrip()}"


def _headers_of(sheet: Sheet, indices: Sequence[int]) -> str | list[str]:
    headers = [sheet.headers[index] for index in indices]
    return headers[0] if len(headers) == 1 else headers


def _unknown_outcomes(sheet: Sheet, index: int, mapping: SourceMapping) -> dict[str, str]:
    mapped = mapping.custom_words_for("success")
    cells = dict.fromkeys(sample_of(sheet, index))
    unknown = [cell for cell in cells if not is_outcome(cell) and word_key(cell) not in mapped]
    return dict.fromkeys(unknown[:_MOST_WORDS], "PASS_OR_FAIL")


def write_draft(mappings_folder: Path, source: str, refusal: str) -> Path | None:
    """Write the mapping that a file's refusal ends with, and return its path. Return None if it has none.

    No ingest uses a draft unless it is named. One that is there already may have been edited, and is left alone.
    """
    _, _, draft = refusal.partition(_HEADING)
    if not draft:
        return None
    stem = slug(PurePosixPath(source).stem)[:_LONGEST_FILE_NAME]
    path = mappings_folder / _DRAFTS_FOLDER / f"{stem}-{hash_value(draft)[:4]}.yaml"
    if not path.exists():
        write_atomic(path, f"{_ADVICE}{draft}\n".encode())
    return path
