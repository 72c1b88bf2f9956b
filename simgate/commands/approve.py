"""What `simgate approve` does."""

from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import said, who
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
    """Sign a decision off, which moves the alias `production`."""
    from simgate.evidence.aliases import Aliases, told
    from simgate.evidence.audit import approval
    from simgate.evidence.ledger import open_ledger
    from simgate.evidence.publishing import publish
    from simgate.evidence.store import open_vault

    if by is not None and not by.strip():
        raise InputError("--by takes a name. Leave it out to sign as git's user.")
    if override and revoke:
        raise InputError("Give --override or --revoke, and not both.")
    name, why = said(by, "--by") or who(None), said(reason, "--reason")
    with workspace.lock("ledger"), open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        event = ledger.find(decision).event
        signed = (
            approval.revoke(workspace, ledger, event, name, why)
            if revoke
            else approval.approve(workspace, ledger, vault, event, name, why, override)
        )
        published = publish(workspace, ledger, vault)
    aliases = Aliases(ledger.believed())
    production = {task: one.candidate if (one := aliases.production(task)) else None for task in event.tasks}
    lines = [told(signed.event), *(f"In production on {task}: {one or 'nothing'}." for task, one in production.items())]
    document = {
        **signed.event.model_dump(mode="json"),
        "record": signed.sha256,
        "production": production,
        "warnings": published.remarks,
    }
    return CommandOutput(document, map(printable, [*lines, *published.remarks, f"Commit ledger/{signed.name}."]))
