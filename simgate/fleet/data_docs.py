"""Write a file's Data Docs: Great Expectations' page on what failed, with the rows that are in quarantine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from simgate.fleet import gx_process
from simgate.fleet.contents import FileContents
from simgate.fleet.receipts import Receipt
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

MAX_PAGES = 50
"""The most pages that one ingest writes."""
_MAX_ROWS = 200
_MAX_SAMPLES = 20
_MAX_CELL_CHARACTERS = 1_000


@dataclass(frozen=True)
class PageContent:
    """What one file's page shows."""

    receipt: Receipt
    validations: list[dict[str, Any]]
    rows: list[dict[str, Any]]


def page_content(receipt: Receipt, contents: FileContents, quarantine: pl.DataFrame) -> PageContent:
    """Gather a page's content. `quarantine` is that of `contents`, then any rows that conflict with the store."""
    failed_contract = contents.quarantine.head(len(contents.quarantine) - contents.failed_suite)
    conflicting = quarantine.slice(len(contents.quarantine))
    built_in = _built_in_validation(receipt, pl.concat([failed_contract["reason"], conflicting["reason"]]))
    cells = pl.col("cells").str.head(_MAX_CELL_CHARACTERS)
    rows = quarantine.sort("sheet", "row").head(_MAX_ROWS).select("sheet", "row", "reason", cells)
    return PageContent(receipt, [built_in, *contents.validations], rows.to_dicts())


def write_page(workspace: WorkspaceFolder, content: PageContent) -> Path:
    """Render a page under .simgate/, and return its path. It replaces any earlier page for the same content."""
    receipt = content.receipt
    page = gx_process.request(
        "render_page",
        source=receipt.source,
        account=receipt.account,
        validations=content.validations,
        rows=content.rows,
        quarantined=receipt.quarantined,
    )
    path = workspace.state / "data-docs" / f"{receipt.sha256[:12]}.html"
    write_atomic(path, page.encode(errors="replace"))
    return path


def _built_in_validation(receipt: Receipt, reasons: pl.Series) -> dict[str, Any]:
    """Present simgate's own checks as one expectation, whose unexpected values are the reasons that rows failed.

    Great Expectations ran the contract on numbers that encode the rows, and its own result would show those.
    """
    rows_checked = receipt.rows - receipt.skipped
    return {
        "type": "expect_column_values_to_be_in_set",
        "kwargs": {"column": "Built-in checks", "value_set": []},
        "description": "Each row must meet simgate's contract, and must not conflict with a trial on record.",
        "success": reasons.is_empty(),
        "result": {
            "element_count": rows_checked,
            "unexpected_count": len(reasons),
            "unexpected_percent": 100 * len(reasons) / rows_checked,
            "partial_unexpected_list": reasons.unique(maintain_order=True).head(_MAX_SAMPLES).to_list(),
        },
    }
