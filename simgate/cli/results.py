"""simgate results"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption, choose_mappings
from simgate.cli.output import AsJson, answer
from simgate.errors import InputError
from simgate.text import count, printable, some

app = typer.Typer(help="Results from a simulator that simgate does not run.", no_args_is_help=True)


@app.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A row for each episode or task, or LeRobot's eval_info.json.")
    ],
    task: Annotated[str | None, typer.Option(metavar="T", help="For rows that name none.")] = None,
    checkpoint: Annotated[str | None, typer.Option(metavar="C", help="For rows that name none.")] = None,
    condition: Annotated[
        str | None, typer.Option(metavar="NAME", help="For rows that name none. Default: nominal.")
    ] = None,
    simulator: Annotated[str | None, typer.Option(metavar="NAME", help="With its version, for the record.")] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    as_json: AsJson = False,
) -> None:
    """Take in episodes. It writes the tasks, checkpoints and scenarios that the workspace lacks."""
    from simgate.importing.taking import import_results
    from simgate.rollout.imported import ImportStore
    from simgate.workspace import Workspace

    workspace = Workspace.find()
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
    answer(as_json, document, map(printable, lines))
