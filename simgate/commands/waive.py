"""`simgate waive`: sign a waiver for something that blocks `ship`."""

import re

from simgate.commands.output import CommandOutput
from simgate.commands.scenarios import changes_against
from simgate.commands.signing_off import clean_signer, clean_text, refuse_blank_name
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
    """Sign a waiver for something that blocks `ship`. Every later decision shows who waived it, and why.

    Args:
        changes: The ids to waive (`chg-...`), from a decision or from `scenarios_diff`.
        by: The person who signs. Default: git's `user.name`.
        reason: Why this is acceptable. Required.
        against: The revision, if an id came from `scenarios_diff` with `against`.
        commit: Commit waivers.yaml, and no other file. A waiver counts only once it is committed.
    """
    from simgate.evidence.git_history import commit_file
    from simgate.evidence.waiving import add_waivers
    from simgate.gate.waivers import WAIVERS_FILE, Waiver

    reason = clean_text(reason, "--reason")
    if not reason:
        raise InputError("A waiver needs --reason.")
    refuse_blank_name(by)
    signer = clean_signer(by)
    descriptions = _describe_changes(workspace, [_parse_change_id(change) for change in changes], against)
    change_ids = list(descriptions)

    with workspace.lock("waive"):
        waivers = [Waiver(change=change_id, accepted_by=signer, reason=reason) for change_id in change_ids]
        add_waivers(workspace, waivers, descriptions)
        if commit:
            message = f"Waive {', '.join(change_ids)}\n\n{signer}: {reason}"
            commit_file(workspace, WAIVERS_FILE, message, signer)

    lines = [f"{signer} accepts {change_id}: {text.rstrip('.')}." for change_id, text in descriptions.items()]
    lines.append(
        f"{WAIVERS_FILE} is committed. Run again." if commit else f"It counts once {WAIVERS_FILE} is committed."
    )
    document = {"change": change_ids[0], "changes": change_ids, "by": signer, "reason": reason, "committed": commit}
    return CommandOutput(document, map(printable, lines))


def _parse_change_id(argument: str) -> str:
    from simgate.gate.waivers import WAIVER_ID_PATTERN

    match = re.search(rf"{WAIVER_ID_PATTERN}\b", argument)
    if not match:
        raise InputError(f"'{argument}' is not the id of a change. `simgate run` shows each, as chg- and 12 digits.")
    return match[0]


def _describe_changes(workspace: WorkspaceFolder, change_ids: list[str], against: str) -> dict[str, str]:
    """Return the description of each change, by its id. An unknown id is refused, since it would waive nothing."""
    from simgate.evidence.waiving import findings_by_waiver_id

    descriptions = findings_by_waiver_id(workspace)
    for revision in (against, "shipped"):
        if all(change_id in descriptions for change_id in change_ids):
            break
        try:
            weakenings, _ = changes_against(workspace, revision)
        except InputError:
            if revision in ("HEAD", "shipped"):  # A new workspace has neither.
                continue
            raise
        descriptions |= {change.id: change.text for change in weakenings}

    for change_id in change_ids:
        if change_id not in descriptions:
            raise InputError(
                f"No decision names {change_id}, and nor does `simgate scenarios diff --against {against}`."
            )
    return {change_id: descriptions[change_id] for change_id in change_ids}
