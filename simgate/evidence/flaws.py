"""The flaws in a team's past that a waiver can name: a damaged record of the ledger, or a damaged decision's folder.

The first release hashed each flaw's sentence into its id, and teams have signed waivers for those ids. So those
sentences stay here as spellings, which nobody reads and which never change. The caller gives the text that is shown.
"""

import re

from simgate.gate.integrity import LedgerProblem
from simgate.gate.waivers import waiver_id

RECORD_NAME = re.compile(r"0*(\d+)-([a-z]+)(?:-(\d{4}-\d\d-\d\d-[0-9a-f]{12}))?-[0-9a-f]{12}\.json")

_FIRST_SPELLINGS = {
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


def flaw(kind: str, code: str, subject: str, text: str, **facts: str) -> LedgerProblem:
    """The kind, the code and the keys of the facts are stored spellings. `text` is for people, and is not hashed."""
    if code in _FIRST_SPELLINGS:
        spelling: list[object] = [_FIRST_SPELLINGS[code].format(subject=subject, record=_record(subject), **facts)]
    else:
        spelling = [code, facts]
    return LedgerProblem(kind=kind, subject=subject, text=text, waiver=waiver_id(kind, subject, *spelling))


def _record(name: str) -> str:
    parts = RECORD_NAME.fullmatch(name)
    if not parts:
        return f"ledger/{name}"
    number, kind, decision = parts.groups()
    if not decision:
        return f"Record {number} ({kind})"
    return f"Record {number} ({kind} {decision})" if kind == "decision" else f"Record {number} ({kind} of {decision})"
