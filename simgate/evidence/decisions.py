"""The workspace's decisions: a folder for each, which is written once."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import SimgateError
from simgate.evidence.tracking import Tracking
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.standard import Shipped, Standard
from simgate.hashing import hash_file
from simgate.storage import Record, atomic_folder
from simgate.terminal import note
from simgate.workspace import Results, Workspace


class DvcHashes(Record):
    """What finds each of a decision's files in DVC's cache or remote."""

    md5: dict[str, str]


class Place(Record):
    """Where a decision comes among the workspace's. Its id orders only the days."""

    number: int


@dataclass(frozen=True)
class Recorded:
    decision: Decision
    report: Path
    mlflow_run: str | None
    """None where MLflow could not be reached."""


def record(workspace: Workspace, dvc_hashes: dict[str, str]) -> Recorded:
    """Keep the pipeline's decision, and index it. The same evidence on the same day is one decision."""
    results = workspace.results
    decision = Decision.read(results.decision)
    if changed := [name for name, sha256 in decision.inputs.items() if hash_file(workspace.root / name) != sha256]:
        raise SimgateError(f"{changed[0]} is not the file that the gate judged. Is a stage frozen in dvc.yaml?")
    folder = workspace.decisions / decision.id
    if not folder.is_dir():
        with atomic_folder(folder) as partial:
            for path in (
                results.decision,
                results.lineup,
                results.suite,
                results.validity,
                results.intake,
                results.pins,
                results.standard,
            ):
                shutil.copyfile(path, partial / path.name)
            # The report links to files of the workspace, and here it lies one folder deeper.
            page = results.report.read_bytes().replace(b'<a href="../', b'<a href="../../')
            (partial / results.report.name).write_bytes(page)
            Place(number=1 + len(list(workspace.decisions.glob("[0-9]*")))).write(partial / "place.json")
            DvcHashes(md5=dvc_hashes).write(partial / "dvc.json")
    try:
        run = Tracking(workspace).index(folder, dvc_hashes)
    except SimgateError as error:
        note(f"{error}\nThe decision is kept in {workspace.label(folder)}. Run again once MLflow answers, to index it.")
        run = None
    return Recorded(decision, Results(folder).report, run)


def read_decisions(workspace: Workspace) -> list[Decision]:
    """The oldest first."""
    found = map(Decision.read, sorted(workspace.decisions.glob("[0-9]*/decision.json")))
    return sorted(found, key=lambda one: (one.date, Place.read(workspace.decisions / one.id / "place.json").number))


def read_history(workspace: Workspace) -> History:
    return History(decisions=tuple(decision.as_earlier() for decision in read_decisions(workspace)))


def last_shipped(workspace: Workspace, tasks: Iterable[str]) -> Shipped:
    """For each task. A demonstration must not lower what a real decision set, so the last of each kind counts."""
    ships, last = [one for one in read_decisions(workspace) if one.verdict == "ship"], list[Decision]()
    for task in tasks:
        doing = [one for one in ships if task in one.candidate.tasks]
        last += (*[one for one in doing if not one.demonstration][-1:], *doing[-1:])
    folders = dict.fromkeys(workspace.decisions / one.id for one in last)
    return Shipped(standards=tuple(Standard.read(Results(folder).standard) for folder in folders))


def earned_conditions(workspace: Workspace) -> tuple[str, ...]:
    return tuple(sorted({conditions for decision in read_decisions(workspace) for conditions in decision.earned}))
