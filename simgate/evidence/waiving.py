"""Write waivers, and commit them so that they count."""

import io
from collections.abc import Mapping, Sequence

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from simgate.evidence.decisions import PastDecisions
from simgate.gate.waivers import FILE, Waiver, WaiverFile
from simgate.system.text import decode
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic


def named_in_decisions(workspace: WorkspaceFolder) -> dict[str, str]:
    """Return what each id stands for that a decision, or the state of the ledger, has named."""
    past = PastDecisions(workspace)
    named = {
        check.waiver or check.subject: check.reason.partition(", or sign for it")[0].rpartition(". ")[0] or check.reason
        for decision in past.decisions
        for check in decision.checks
        if check.waiver or check.kind in ("weakened", "ledger")  # The first release had the id only in the name.
    }
    return named | {problem.waiver: problem.text for problem in past.soundness().problems if problem.waiver}


def add_waivers(workspace: WorkspaceFolder, waivers: Sequence[Waiver], findings: Mapping[str, str]) -> None:
    """Add them to the file, each with its finding as a comment. The file's own entries and comments stay."""
    path = workspace.root / FILE
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 1 << 16
    content = CommentedMap()
    if path.is_file():
        written = documents.load(path, WaiverFile).waivers
        waivers = [waiver for waiver in waivers if waiver not in written]
        content = yaml.load(decode(path.read_bytes())) or content
    entries = content["waivers"] = content.get("waivers") or CommentedSeq()
    entries.fa.set_block_style()
    for waiver in waivers:
        entry = CommentedMap(waiver.model_dump())
        entry.yaml_add_eol_comment(" ".join(findings[waiver.change].split()), "change")
        entries.append(entry)
    text = io.BytesIO()
    yaml.dump(content, text)
    write_atomic(path, text.getvalue())
