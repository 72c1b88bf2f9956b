"""A quarantined row that may be adverse blocks `ship` until it is corrected or dismissed."""

import io

import pytest
import xlsxwriter

from simgate.fleet.ingest import IngestResult
from simgate.fleet.store import FleetStore
from simgate.fleet.summary import summarise_ingest
from simgate.fleet.triage.view import triaged_incidents
from simgate.gate.checks.ingest import check_ingest
from simgate.policies.checkpoints import read_checkpoints
from tests.support.workspaces import copy_checkpoints


@pytest.fixture
def ingest(workspace, simgate):
    """Provide a function that ingests a file, and returns the ingest summary."""
    copy_checkpoints(workspace.root, "robust")

    def call(data, *flags, name="sheet.csv"):
        (workspace.root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        simgate("ingest", name, *flags)
        store = FleetStore(workspace.fleet)
        incidents = triaged_incidents(workspace, store, None)
        return summarise_ingest(workspace, IngestResult(store), incidents, read_checkpoints(workspace))

    return call


def status(workspace, summary):
    checks = check_ingest(summary, read_checkpoints(workspace)[0])
    return next((check.status for check in checks if check.name == "quarantine"), None)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (",struck an operator,", "insufficient"),
        ("low,struck an operator,", "insufficient"),
        (",it stopped,yes", "insufficient"),
        ("low,dropped a part,no", "warn"),
    ],
)
def test_a_report_that_is_severe_by_its_words_blocks(ingest, workspace, cells, expected):
    good = "incident_id,date,severity,description,Injury\nA-1,2025-03-14,low,dropped a part,\n"
    assert status(workspace, ingest(f"{good}A-2,someday,{cells}\n")) == expected
    assert status(workspace, ingest(good)) == (expected if expected == "insufficient" else None)


@pytest.mark.parametrize("harm", ["yes,", "no,struck an operator"])
def test_a_successful_trial_that_reports_harm_stays_until_it_is_corrected(ingest, workspace, harm):
    good = "id,date,checkpoint,success,violation,notes\n1,2025-03-14,robust,yes,no,\n"
    assert ingest(f"{good}2,someday,robust,yes,{harm}\n").severe_doubt is None
    assert status(workspace, ingest(good)) == "insufficient"
    assert status(workspace, ingest(f"{good}2,2025-03-15,robust,yes,no,\n")) == "insufficient"
    corrected = ingest(f"{good}2,2025-03-15,robust,yes,{harm}\n")
    assert (corrected.quarantined, len(corrected.harms)) == (0, 1)


def test_a_dismissal_does_not_cover_a_worksheet_that_is_read_later(ingest):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved) as book:
        for name in ("A", "B"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["id", "checkpoint", "success"])
            sheet.write_row(1, 0, [f"{name}-1", "robust", "maybe"])
            sheet.write_row(2, 0, [f"{name}-2", "unknown", "no"])
    dismissed = ingest(saved.getvalue(), "--set", "sheet=A", "--dismiss", "A rehearsal", name="book.xlsx")
    assert (dismissed.quarantined, dismissed.unattributed) == (0, ())
    later = ingest(saved.getvalue(), "--set", "sheet=B", name="book.xlsx")
    assert [row.sheet for row in later.quarantine] == ["B"]
    assert [group.trials for group in later.unattributed] == [1]
