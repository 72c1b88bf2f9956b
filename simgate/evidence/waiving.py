"""Find what a waiver can name, and add waivers to the workspace's file. They count once that is committed."""

import io
from collections.abc import Mapping, Sequence

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from simgate.evidence.decisions import PastDecisions
from simgate.gate.waivers import WAIVERS_FILE, Waiver, WaiverFile
from simgate.system.text import decode
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_UNWRAPPED_LINE_WIDTH = 65536


def findings_by_waiver_id(workspace: WorkspaceFolder) -> dict[str, str]:
    """Return the finding behind each waiver id that a decision, or a check of the ledger, has named."""
    past = PastDecisions(workspace)
    findings = {}
    for decision in past.decisions:
        for check in decision.checks:
            if check.waiver:
                findings[check.waiver] = _without_remedy(check.reason)
            elif check.kind in ("weakened", "ledger"):  # The first release had the id only in the check's name.
                findings[check.subject] = _without_remedy(check.reason)
    for problem in past.check_integrity().problems:
        if problem.waiver:
            findings[problem.waiver] = problem.text
    return findings


def _without_remedy(reason: str) -> str:
    """Drop the end of a check's reason, from the sentence that offers a remedy or a waiver."""
    before_waiver_offer = reason.partition(", or sign for it")[0]
    finding = before_waiver_offer.rpartition(". ")[0]
    return finding or reason


def add_waivers(workspace: WorkspaceFolder, waivers: Sequence[Waiver], findings: Mapping[str, str]) -> None:
    """Add waivers to the file, each with its finding as a comment. The file's existing entries and comments stay."""
    path = workspace.root / WAIVERS_FILE
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width = _UNWRAPPED_LINE_WIDTH

    content = CommentedMap()
    if path.is_file():
        existing = documents.load(path, WaiverFile).waivers
        waivers = [waiver for waiver in waivers if waiver not in existing]
        content = yaml.load(decode(path.read_bytes())) or content
    entries = content.get("waivers") or CommentedSeq()
    content["waivers"] = entries
    entries.fa.set_block_style()

    for waiver in waivers:
        entry = CommentedMap(waiver.model_dump())
        one_line_finding = " ".join(findings[waiver.change].split())
        entry.yaml_add_eol_comment(one_line_finding, "change")
        entries.append(entry)

    buffer = io.BytesIO()
    yaml.dump(content, buffer)
    write_atomic(path, buffer.getvalue())
