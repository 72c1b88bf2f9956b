"""Give each kind of damage to the ledger, or to a decision's folder, a stable id that a waiver can name.

The first release hashed each problem's sentence into its id, and teams have signed waivers for those ids. Those
sentences are therefore frozen here. They are only hashed, never shown: the caller supplies the text that people read.
"""

import re

from simgate.gate.integrity import LedgerProblem
from simgate.gate.waivers import waiver_id

RECORD_FILE_NAME = re.compile(r"0*(\d+)-([a-z]+)(?:-(\d{4}-\d\d-\d\d-[0-9a-f]{12}))?-[0-9a-f]{12}\.json")
"""Matches NUMBER-KIND-DECISION-HASH.json, and captures the first three. A record about a key has no DECISION."""

_FIRST_RELEASE_SENTENCES = {
    "file_altered": "{subject} has been altered.",
    "file_removed": "{subject} has been removed.",
    "folder_removed": "The folder of the decision {decision} ({candidate}: {verdict}) has been removed.",
    "folder_unrecorded": "No sound record of the ledger vouches for {subject}.",
    "record_removed": "{record} has been removed from the ledger.",
    "record_renamed": "{record} has been replaced or renamed: its file holds {holds}.",
    "record_not_followed": "{record} is not the record that the next one follows.",
    "record_unreadable": "{record} is no signed record that can be read.",
    "record_foreign": "{record} is signed, and is no record that simgate writes.",
    "signature_mismatch": "{record} does not match its signature.",
    "signature_of_other_key": "{record} is signed by another key ({key}) than the one that it names ({named_key}).",
    "signature_untrusted": "{record} is signed by another key, {key}, which is not trusted.",
}


def make_problem(kind: str, code: str, subject: str, text: str, **facts: str) -> LedgerProblem:
    """Build a problem with its waiver id.

    All arguments but `text` are hashed into the id. So never respell a `kind`, a `code` or a keyword of `facts`.
    """
    if code in _FIRST_RELEASE_SENTENCES:
        sentence = _FIRST_RELEASE_SENTENCES[code].format(subject=subject, record=_frozen_record_label(subject), **facts)
        waiver = waiver_id(kind, subject, sentence)
    else:
        waiver = waiver_id(kind, subject, code, facts)
    return LedgerProblem(kind=kind, subject=subject, text=text, waiver=waiver)


def _frozen_record_label(name: str) -> str:
    """Name a record as the first release did. This repeats `describe_record`, so that its wording is free to change."""
    match = RECORD_FILE_NAME.fullmatch(name)
    if not match:
        return f"ledger/{name}"
    number, kind, decision = match.groups()
    if not decision:
        return f"Record {number} ({kind})"
    if kind == "decision":
        return f"Record {number} ({kind} {decision})"
    return f"Record {number} ({kind} of {decision})"
