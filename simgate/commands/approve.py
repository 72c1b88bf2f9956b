"""`simgate approve`: approve a decision for production, or revoke its approval."""

from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import clean_signer, clean_text, refuse_blank_name
from simgate.errors import InputError
from simgate.system.text import printable
from simgate.workspace.folder import WorkspaceFolder


def approve(
    workspace: WorkspaceFolder,
    decision: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    override: bool = False,
    revoke: bool = False,
) -> CommandOutput:
    """Approve a decision's checkpoint for production.

    The approval is a signed record in the ledger, and moves the alias `production` to the checkpoint.

    Args:
        decision: The decision's id, six digits of the hash in that id, or `last`.
        by: The person who signs. Default: git's `user.name`.
        reason: The reason to put on record.
        override: Approve a decision that did not ship. The override stays on record.
        revoke: Take back the decision's approval.
    """
    from simgate.evidence.aliases import Aliases, describe_approval
    from simgate.evidence.audit import approval
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.store import open_evidence_store

    refuse_blank_name(by)
    if override and revoke:
        raise InputError("Give --override or --revoke, and not both.")
    signer = clean_signer(by)
    reason = clean_text(reason, "--reason")

    with workspace.lock("ledger"):
        ledger = open_ledger(workspace)
        with open_evidence_store(workspace, ledger) as store:
            event = ledger.find_decision(decision).event
            record = (
                approval.revoke(workspace, ledger, event, signer, reason)
                if revoke
                else approval.approve(workspace, ledger, store, event, signer, reason, override)
            )
            published = publish(workspace, ledger, store)

    aliases = Aliases(ledger.trusted_records())
    production = {}
    for task in event.tasks:
        approved = aliases.production(task)
        production[task] = approved.candidate if approved else None

    lines = [describe_approval(record.event)]
    lines += [f"In production on {task}: {name or 'nothing'}." for task, name in production.items()]
    lines += published.messages
    lines.append(f"Commit ledger/{record.name}.")
    document = {
        **record.event.model_dump(mode="json"),
        "record": record.sha256,
        "production": production,
        "warnings": published.messages,
    }
    return CommandOutput(document, map(printable, lines))
