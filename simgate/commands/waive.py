"""What `simgate waive` does."""

import re

from simgate.commands.output import CommandOutput
from simgate.commands.scenarios import changes_against
from simgate.commands.signing_off import said, who
from simgate.errors import InputError
from simgate.system.text import printable
from simgate.workspace.folder import WorkspaceFolder


def waive(
    workspace: WorkspaceFolder,
    changes: list[str],
    *,
    by: str | None = None,
    reason: str | None = None,
    against: str = "HEAD",
    commit: bool = True,
) -> CommandOutput:
    """Sign for something that stands in the way of `ship`. Every later decision shows the reason."""
    from simgate.evidence.history import commit_file
    from simgate.evidence.waiving import add_waivers
    from simgate.gate.waivers import FILE, Waiver

    why = said(reason, "--reason")
    if not why:
        raise InputError("A waiver needs --reason.")
    if by is not None and not by.strip():
        raise InputError("--by takes a name. Leave it out to sign as git's user.")
    name = said(by, "--by") or who(None)
    findings = _findings(workspace, changes, against)
    with workspace.lock("waive"):
        add_waivers(workspace, [Waiver(change=change, accepted_by=name, reason=why) for change in findings], findings)
        if commit:
            commit_file(workspace, FILE, f"Waive {', '.join(findings)}\n\n{name}: {why}", name)
    lines = [f"{name} accepts {change}: {finding.rstrip('.')}." for change, finding in findings.items()]
    lines.append(f"{FILE} is committed. Run again." if commit else f"It counts once {FILE} is committed.")
    document = {"change": next(iter(findings)), "changes": list(findings), "by": name, "reason": why}
    return CommandOutput(document | {"committed": commit}, map(printable, lines))


def _findings(workspace: WorkspaceFolder, arguments: list[str], against: str) -> dict[str, str]:
    """Return what each id stands for. One that nothing has named is refused, since it would waive nothing."""
    from simgate.evidence.waiving import named_in_decisions
    from simgate.gate.waivers import ID_PATTERN

    ids = []
    for argument in arguments:
        match = re.search(rf"{ID_PATTERN}\b", argument)
        if not match:
            raise InputError(f"'{argument}' is no id of a change. `simgate run` shows each, as chg- and 12 digits.")
        ids.append(match[0])
    named = named_in_decisions(workspace)
    for revision in (against, "shipped"):
        try:
            if not named.keys() >= set(ids):
                named |= {change.id: change.text for change in changes_against(workspace, revision)[0]}
        except InputError:
            if revision not in ("HEAD", "shipped"):  # A new workspace has neither.
                raise
    for change in ids:
        if change not in named:
            raise InputError(f"No decision names {change}, and nor does `simgate scenarios diff --against {against}`.")
    return {change: named[change] for change in ids}
