"""The audit goes by what was signed and still counts. These tests sign records by hand, and run no stage."""

from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from simgate.errors import SimgateError
from simgate.evidence.audit.show import _describe_record
from simgate.evidence.audit.verify import Verification, check_decision_folder
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, GitState, KeyWithdrawalEvent, sign
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import hash_bytes
from tests.support.workspaces import write_files

SUBJECT = {"decision": "2026-06-01-0123456789ab", "candidate": "v1", "sha256": "0" * 64, "tasks": ("pick",)}


@pytest.fixture
def decision():
    return DecisionEvent(
        **SUBJECT,
        verdict="ship",
        demonstration=False,
        git=GitState(commit=None, dirty=False, changed=()),
        versions={},
        files={"report.html": hash_bytes(b"ship")},
        inputs={},
        kept=(),
        added={},
    )


def test_a_file_added_in_a_subfolder_under_a_signed_name_does_not_verify(workspace, decision):
    folder = f"decisions/{decision.decision}"
    write_files(workspace.root, {f"{folder}/report.html": "ship", f"{folder}/sub/report.html": "forged"})
    assert [problem.subject for problem in check_decision_folder(workspace, decision)] == [f"{folder}/sub/report.html"]


@pytest.mark.parametrize(("void_since", "approvals"), [(2, 0), (None, 1)])
def test_show_lists_no_approval_that_a_withdrawal_made_void(decision, void_since, approvals):
    key = Ed25519PrivateKey.generate()
    records = []

    def append(event):
        previous = {record.name: record.sha256 for record in records[-1:]}
        records.append(sign(event, len(records) + 1, previous, datetime.now(UTC), key))

    append(decision)
    append(ApprovalEvent(**SUBJECT, by="Ann", reason=None, overrides=None))
    append(KeyWithdrawalEvent(key=records[0].signer, by="Ann", reason="Stolen", since=void_since))
    ledger = Ledger({record.name: record.data for record in records})
    assert len(_describe_record(ledger, ledger.records[0])["approvals"]) == approvals


def test_a_check_that_cannot_finish_keeps_what_it_found():
    def check():
        yield LedgerProblem(kind="bucket", subject="record", text="It was altered.")
        raise SimgateError("The connection was lost.")

    verification = Verification(Ledger({}))
    verification.attempt("The bucket", check)
    assert [problem.kind for problem in verification.problems] == ["bucket", "unreachable"]
