"""simgate waive"""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from simgate.cli.output import AsJson, answer
from simgate.cli.scenarios import changes_against
from simgate.cli.signing_off import By, Reason, said, who
from simgate.errors import InputError
from simgate.text import printable

if TYPE_CHECKING:
    from simgate.workspace import Workspace


def waive(
    changes: Annotated[
        list[str], typer.Argument(metavar="CHANGE...", help="As a decision or `scenarios diff` names it: chg-...")
    ],
    by: By = None,
    reason: Reason = None,
    against: Annotated[
        str, typer.Option(metavar="REVISION", help="For a change that `scenarios diff --against` has named.")
    ] = "HEAD",
    commit: Annotated[bool, typer.Option(help="Commit waivers.yaml, and nothing else.")] = True,
    as_json: AsJson = False,
) -> None:
    """Sign for something that stands in the way of `ship`. Every later decision shows the reason."""
    from simgate.evidence.history import commit_file
    from simgate.evidence.waiving import add_waivers
    from simgate.gate.waivers import FILE, Waiver
    from simgate.workspace import Workspace

    why = said(reason, "--reason")
    if not why:
        raise InputError("A waiver needs --reason.")
    if by is not None and not by.strip():
        raise InputError("--by takes a name. Leave it out to sign as git's user.")
    workspace = Workspace.find()
    name = said(by, "--by") or who(None)
    findings = _findings(workspace, changes, against)
    with workspace.lock("waive"):
        add_waivers(workspace, [Waiver(change=change, accepted_by=name, reason=why) for change in findings], findings)
        if commit:
            commit_file(workspace, FILE, f"Waive {', '.join(findings)}\n\n{name}: {why}", name)
    lines = [f"{name} accepts {change}: {finding.rstrip('.')}." for change, finding in findings.items()]
    lines.append(f"{FILE} is committed. Run again." if commit else f"It counts once {FILE} is committed.")
    document = {"change": next(iter(findings)), "changes": list(findings), "by": name, "reason": why}
    answer(as_json, document | {"committed": commit}, map(printable, lines))


def _findings(workspace: "Workspace", arguments: list[str], against: str) -> dict[str, str]:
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
