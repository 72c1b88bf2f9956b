"""Does MLflow show what the ledger says?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simgate.evidence import runs
from simgate.evidence.aliases import Aliases
from simgate.evidence.decisions import check_folder
from simgate.evidence.indexing import indexed_records
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, describe_record, removed
from simgate.evidence.runs import OnCheckpoint
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.evidence.tracking import RECORD, RECORD_NAME, SHA256, MlflowTracking
from simgate.gate.decision import Decision
from simgate.gate.integrity import LedgerProblem
from simgate.policies.content import MANIFEST
from simgate.policies.lineup import Lineups
from simgate.system.text import count, some
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient


def check_mlflow(workspace: WorkspaceFolder, ledger: Ledger, notes: list[str]) -> list[LedgerProblem]:
    if not (tracking := MlflowTracking(workspace)).exists:
        notes.append("This clone has no MLflow to compare with. `simgate audit sync` makes one.")
        return []
    with tracking.client() as client:
        return list(_Comparison(workspace, ledger, tracking, client).problems(notes))


def _problem(subject: str, text: str) -> LedgerProblem:
    return LedgerProblem(kind="mlflow", subject=subject, text=text)


class _Comparison:
    def __init__(
        self, workspace: WorkspaceFolder, ledger: Ledger, tracking: MlflowTracking, client: "MlflowClient"
    ) -> None:
        self._workspace, self._ledger, self._tracking, self._client = workspace, ledger, tracking, client
        self._decisions = ledger.decisions

    def problems(self, notes: list[str]) -> Iterator[LedgerProblem]:
        records = indexed_records(self._ledger)
        places, seen = {one.sha256: place for place, one in enumerate(records)}, set[int]()
        for run in self._tracking.runs(self._client):
            if (place := places.get(run.data.tags[RECORD])) is not None and run.info.status == "FINISHED":
                seen.add(place)
                yield from self._check_run(records[place], run)
            elif place is None and (name := run.data.tags.get(RECORD_NAME, "")) not in self._ledger.names:
                yield (
                    removed(name)
                    if name
                    else _problem(run.info.run_id, f"MLflow's run {run.info.run_id} stands for no record.")
                )
        for one in (records[place] for place in range(min(seen, default=0), max(seen, default=0)) if place not in seen):
            yield _problem(one.name, f"{describe_record(one.name)} is missing from MLflow.")
        if absent := len(records) - len(seen):
            notes.append(f"MLflow lacks {count(absent, 'record')}. `simgate audit sync` brings it up to date.")
        # An MLflow that is only behind has its aliases where the records that it has put them.
        states = Aliases(records), Aliases(records[: max(seen, default=-1) + 1])
        for task in sorted({task for one in records for task in one.event.tasks}):
            yield from self._check_aliases(task, *states)

    def _files(self, decision: str, *names: str) -> ResultPaths | None:
        """None where they were altered, which is reported by itself."""
        sound = decision in self._decisions and not any(
            check_folder(self._workspace, self._decisions[decision].event, names)
        )
        return ResultPaths(self._workspace.decisions / decision) if sound else None

    def _check_run(self, signed: SignedRecord[OnCheckpoint], run: Any) -> Iterator[LedgerProblem]:
        event, where = signed.event, f"In MLflow, the run of the {signed.event.kind} {signed.event.decision}"
        if run.info.lifecycle_stage != "active":
            yield _problem(event.decision, f"{where} has been deleted.")
        files = self._files(event.decision, "decision.json")
        decision = Decision.read(files.decision) if files else None
        for key, value in runs.tags_of(signed, decision).items():
            if (found := run.data.tags.get(key)) != value:
                yield _problem(
                    event.decision, f"{where} has {key} '{str(found)[:80]}', and the ledger has '{value[:80]}'."
                )
        if isinstance(event, DecisionEvent) and decision:
            if differing := [one.key for one in runs.differing_metrics(run, decision, 0)]:
                yield _problem(event.decision, f"{where} has other values of {some(differing, 3)}.")
            if differing := self._tracking.differing(run.info.artifact_uri, event.files):
                yield _problem(event.decision, f"{where} has another {some(differing, 3)}, or none.")

    def _check_aliases(self, task: str, now: Aliases, then: Aliases) -> Iterator[LedgerProblem]:
        model, name = self._tracking.model(self._client, task), self._tracking.model_name(task)
        for alias, event in now.of(task).items():
            number = model.aliases.get(alias) if model else None
            version = self._client.get_model_version(name, number) if number else None
            found, subject = version and version.tags.get(SHA256, ""), f"{name}@{alias}"
            fitting = [one for one in (event, then.of(task)[alias]) if found == (one and one.sha256)]
            if not fitting:
                on = (
                    f"on version {number} ({version.tags.get('simgate.checkpoint', 'unknown')})"
                    if version
                    else "absent"
                )
                wanted = f"{event.candidate}, by the decision {event.decision}" if event else "no checkpoint"
                yield _problem(
                    subject, f"MLflow's alias {alias} of {name} is {on}, and the ledger gives it to {wanted}."
                )
            elif version and fitting[0] and (files := self._files(fitting[0].decision, "sources.json", "lineup.json")):
                kept = InputFiles.read(files.sources).of_checkpoint(Lineups.read(files.lineup).candidate)
                kept.pop(MANIFEST, None)  # Its description may differ, and the checkpoint be the same.
                if differing := self._tracking.differing(f"models:/{name}/{number}", kept, extra=False):
                    yield _problem(
                        subject,
                        f"Behind MLflow's alias {alias} of {name}, {some(differing, 3)} is not the checkpoint's.",
                    )
