"""What `simgate results` does."""

from pathlib import Path

from simgate.commands.ingest import choose_mappings
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable, some
from simgate.workspace.folder import WorkspaceFolder


def import_(
    workspace: WorkspaceFolder,
    path: Path,
    *,
    task: str | None = None,
    checkpoint: str | None = None,
    condition: str | None = None,
    simulator: str | None = None,
    source: str | None = None,
    assignments: list[str] | None = None,
) -> CommandOutput:
    """Take in episodes. It writes the tasks, checkpoints and scenarios that the workspace lacks."""
    from simgate.fleet.results.importer import import_results
    from simgate.rollout.imported import ImportStore

    given = [
        f"{key}={value}" for key, value in (("task", task), ("checkpoint", checkpoint), ("stratum", condition)) if value
    ]
    mapping = choose_mappings(workspace, source, "results", [*(assignments or []), *given])(str(path)).with_path(
        str(path)
    )
    done = import_results(workspace, path, mapping, simulator)
    written, trials = [workspace.label(file) for file in done.written], done.trials
    quarantined = sum(receipt.quarantined for receipt in trials.receipts) if trials else 0
    document = {
        "episodes": {"read": done.episodes, "new": done.new, "total": len(ImportStore(workspace.imported).results)},
        "trials": {"new": trials.new_trials if trials else 0},
        "quarantined": quarantined,
        "written": written,
        "errors": done.errors,
        "unread_columns": done.unread,
    }
    lines = [f"Episodes: {done.episodes:,} read, {done.new:,} new or changed. They cannot be replayed."]
    lines += [f"{count(done.errors, 'episode')} ended in an error."] if done.errors else []
    lines += [f"Columns not read: {some([name[:40] for name in done.unread], 12)}."] if done.unread else []
    if trials:
        lines.append(f"Real trials: {trials.new_trials:,} new, and {count(quarantined, 'row')} in quarantine.")
    for folder in dict.fromkeys(name.partition("/")[0] for name in written):
        lines.append(f"Wrote {some([name for name in written if name.partition('/')[0] == folder], 4)}.")
    if trials and trials.refused:
        raise InputError(f"The episodes are in, but not the real trials: {trials.refused[0].reason}")
    return CommandOutput(document, map(printable, lines))
