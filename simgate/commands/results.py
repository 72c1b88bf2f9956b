"""`simgate results import`: import episodes from another simulator."""

from pathlib import Path

from simgate.commands.ingest import choose_mappings
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable, short_list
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
    """Import episodes from another simulator, and write the tasks, checkpoints and scenarios that the workspace lacks.

    Args:
        path: A table with a row for each episode or task, or the JSON of LeRobot or vla-evaluation-harness.
        task: The task of rows that name none.
        checkpoint: The checkpoint of rows that name none.
        condition: The condition of rows that name none. Default: `nominal`.
        simulator: The simulator's name and version, for the record.
        source: The mapping that says how to read the file, by its name or its file.
        assignments: Values that the file lacks, each as `NAME=VALUE`.
    """
    from simgate.fleet.results.importer import import_results
    from simgate.rollout.imported import ImportStore

    defaults = {"task": task, "checkpoint": checkpoint, "stratum": condition}
    default_assignments = [f"{field}={value}" for field, value in defaults.items() if value]
    mapping_for = choose_mappings(workspace, source, "results", (assignments or []) + default_assignments)
    mapping = mapping_for(str(path)).with_path_constants(str(path))
    imported = import_results(workspace, path, mapping, simulator)

    written = [workspace.label(file) for file in imported.written]
    trials = imported.trials  # The file may have real trials beside its episodes.
    quarantined = sum(receipt.quarantined for receipt in trials.receipts) if trials else 0
    total_episodes = len(ImportStore(workspace.imported).results)
    if trials and trials.refused:
        raise InputError(f"The episodes were imported, but not the real trials: {trials.refused[0].reason}")

    lines = [f"Episodes: {imported.episodes:,} read, {imported.new:,} new or changed. They cannot be replayed."]
    if imported.errors:
        lines.append(f"{count(imported.errors, 'episode')} ended in an error.")
    lines += _describe_reasons(imported.reasons["error"], imported.reasons["failure"])
    lines += imported.notes
    if imported.incomplete:
        lines.append("These results are incomplete, and cannot ship until you import the rest:")
        lines += [f"  {gap}" for gap in imported.incomplete]
    if imported.unread_columns:
        columns = [name[:40] for name in imported.unread_columns]
        lines.append(f"Columns not read: {short_list(columns, 24)}.")
    if trials:
        lines.append(f"Real trials: {trials.new_trials:,} new, and {count(quarantined, 'row')} in quarantine.")
    lines += [f"Wrote {short_list(files, 4)}." for files in _group_by_top_folder(written)]

    document = {
        "episodes": {"read": imported.episodes, "new": imported.new, "total": total_episodes},
        "trials": {"new": trials.new_trials if trials else 0},
        "quarantined": quarantined,
        "written": written,
        "errors": imported.errors,
        "reasons": imported.reasons,
        "incomplete": imported.incomplete,
        "notes": imported.notes,
        "unread_columns": imported.unread_columns,
    }
    return CommandOutput(document, map(printable, lines))


def _describe_reasons(of_errors: dict[str, int], of_failures: dict[str, int]) -> list[str]:
    """Say how each reason that the file gives was counted."""
    lines = []
    for ending, episodes_by_reason in (("the harness's errors", of_errors), ("the policy's failures", of_failures)):
        reasons = [f"{' '.join(reason.split())[:60]} ({episodes:,})" for reason, episodes in episodes_by_reason.items()]
        if reasons:
            lines.append(f"Counted as {ending}: {short_list(reasons, 8)}.")
    if lines:
        lines.append("To count a reason the other way, list it under `failure_reasons` in a mapping.")
    return lines


def _group_by_top_folder(paths: list[str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(path.partition("/")[0], []).append(path)
    return list(groups.values())
