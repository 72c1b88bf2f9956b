"""Check that MLflow shows what the ledger says. The ledger is the truth, and MLflow is only its index."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simgate.evidence import mlflow_runs as runs
from simgate.evidence.aliases import Aliases
from simgate.evidence.decisions import check_folder
from simgate.evidence.indexing import indexed_records
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, describe_record, removed_record_problem
from simgate.evidence.mlflow_runs import CheckpointEvent
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, SignedRecord
from simgate.evidence.tracking import RECORD_NAME_TAG, RECORD_TAG, SHA256_TAG, MlflowTracking
from simgate.gate.decision import Decision
from simgate.gate.integrity import LedgerProblem
from simgate.policies.content import MANIFEST
from simgate.policies.lineup import Lineups
from simgate.system.text import count, short_list
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

_TAG_CHARACTERS_SHOWN = 80


def check_mlflow(workspace: WorkspaceFolder, ledger: Ledger, notes: list[str]) -> list[LedgerProblem]:
    """Return each way in which MLflow's runs, artifacts and aliases contradict the ledger.

    An MLflow that is absent or only behind is no problem, and gets a line in `notes`.
    """
    tracking = MlflowTracking(workspace)
    if not tracking.exists:
        notes.append("This clone has no MLflow to compare with. `simgate audit sync` makes one.")
        return []
    with tracking.client() as client:
        return list(_MlflowComparison(workspace, ledger, tracking, client).problems(notes))


class _MlflowComparison:
    def __init__(
        self, workspace: WorkspaceFolder, ledger: Ledger, tracking: MlflowTracking, client: "MlflowClient"
    ) -> None:
        self._workspace = workspace
        self._ledger = ledger
        self._tracking = tracking
        self._client = client
        self._decisions = ledger.decisions
        self._altered_files: dict[tuple[str, str], list[str]] = {}
        """By where a version's files are, and the decision. The versions of a checkpoint's tasks share their files."""

    def problems(self, notes: list[str]) -> Iterator[LedgerProblem]:
        """Check each run against its record, then look for gaps among the runs, then check the aliases."""
        records = indexed_records(self._ledger)
        position_of = {record.sha256: position for position, record in enumerate(records)}
        in_mlflow: set[int] = set()
        for run in self._tracking.record_runs(self._client):
            position = position_of.get(run.data.tags[RECORD_TAG])
            if position is None:
                yield from self._check_run_without_record(run)
            elif run.info.status == "FINISHED":
                in_mlflow.add(position)
                yield from self._check_run(records[position], run)

        for position in range(min(in_mlflow, default=0), max(in_mlflow, default=0)):
            if position not in in_mlflow:
                name = records[position].name
                yield _problem(name, f"{describe_record(name)} is missing from MLflow.")
        absent = len(records) - len(in_mlflow)
        if absent:
            notes.append(f"MLflow lacks {count(absent, 'record')}. `simgate audit sync` brings it up to date.")

        # In an MLflow that is only behind, the aliases are where its last record left them.
        current = Aliases(records)
        at_last_sync = Aliases(records[: max(in_mlflow, default=-1) + 1])
        tasks = {task for record in records for task in record.event.tasks}
        for task in sorted(tasks):
            yield from self._check_aliases(task, current, at_last_sync)

    def _check_run_without_record(self, run: Any) -> Iterator[LedgerProblem]:
        record_name = run.data.tags.get(RECORD_NAME_TAG, "")
        if record_name in self._ledger.file_names:
            return
        if record_name:
            yield removed_record_problem(record_name)
        else:
            yield _problem(run.info.run_id, f"MLflow's run {run.info.run_id} matches no record of the ledger.")

    def _check_run(self, record: SignedRecord[CheckpointEvent], run: Any) -> Iterator[LedgerProblem]:
        event = record.event
        where = f"In MLflow, the run of the {event.kind} {event.decision}"
        if run.info.lifecycle_stage != "active":
            yield _problem(event.decision, f"{where} has been deleted.")

        files = self._intact_files(event.decision, "decision.json")
        decision = Decision.read(files.decision) if files else None
        for key, expected in runs.run_tags(record, decision).items():
            actual = run.data.tags.get(key)
            if actual != expected:
                in_mlflow = str(actual)[:_TAG_CHARACTERS_SHOWN]
                in_ledger = expected[:_TAG_CHARACTERS_SHOWN]
                yield _problem(event.decision, f"{where} has {key} '{in_mlflow}', and the ledger has '{in_ledger}'.")

        if isinstance(event, DecisionEvent) and decision:
            metrics = [metric.key for metric in runs.differing_metrics(run, decision, 0)]
            if metrics:
                yield _problem(event.decision, f"{where} has other values of {short_list(metrics, 3)}.")
            artifacts = self._tracking.differing_files(run.info.artifact_uri, event.files)
            if artifacts:
                yield _problem(event.decision, f"{where} has another {short_list(artifacts, 3)}, or none.")

    def _check_aliases(self, task: str, current: Aliases, at_last_sync: Aliases) -> Iterator[LedgerProblem]:
        """Check that each alias is where the ledger has it, or had it at the last sync, and has the right files."""
        model = self._tracking.find_model(self._client, task)
        model_name = self._tracking.model_name(task)
        for alias, current_event in current.for_task(task).items():
            number = model.aliases.get(alias) if model else None
            version = self._client.get_model_version(model_name, number) if number else None
            sha256 = version.tags.get(SHA256_TAG, "") if version else None

            allowed = (current_event, at_last_sync.for_task(task)[alias])
            matches = [event for event in allowed if sha256 == (event.sha256 if event else None)]
            if not matches:
                yield _misplaced_alias(model_name, alias, number, version, current_event)
            elif version and matches[0]:
                key = (self._client.get_model_version_download_uri(model_name, version.version), matches[0].decision)
                if key not in self._altered_files:
                    self._altered_files[key] = self._altered_model_files(f"models:/{model_name}/{number}", key[1])
                altered = self._altered_files[key]
                if altered:
                    text = (
                        f"Behind MLflow's alias {alias} of {model_name}, "
                        f"{short_list(altered, 3)} is not the checkpoint's."
                    )
                    yield _problem(f"{model_name}@{alias}", text)

    def _altered_model_files(self, model_uri: str, decision_id: str) -> list[str]:
        """Return the files of a model version that differ from those of the decision's candidate."""
        files = self._intact_files(decision_id, "sources.json", "lineup.json")
        if not files:
            return []
        expected = InputFiles.read(files.input_files).checkpoint_hashes(Lineups.read(files.lineup).candidate)
        expected.pop(MANIFEST, None)  # Two copies of one checkpoint may have different descriptions.
        return self._tracking.differing_files(model_uri, expected, allow_extra=False)

    def _intact_files(self, decision_id: str, *names: str) -> ResultPaths | None:
        """Return a decision's folder, or None if one of the named files was altered. Another check reports that."""
        if decision_id not in self._decisions:
            return None
        if any(check_folder(self._workspace, self._decisions[decision_id].event, names)):
            return None
        return ResultPaths(self._workspace.decisions / decision_id)


def _misplaced_alias(
    model_name: str, alias: str, number: str | None, version: Any, event: DecisionEvent | ApprovalEvent | None
) -> LedgerProblem:
    if version:
        checkpoint = version.tags.get("simgate.checkpoint", "unknown")
        actual = f"on version {number} ({checkpoint})"
    else:
        actual = "absent"
    expected = f"{event.candidate}, by the decision {event.decision}" if event else "no checkpoint"
    text = f"MLflow's alias {alias} of {model_name} is {actual}, and the ledger gives it to {expected}."
    return _problem(f"{model_name}@{alias}", text)


def _problem(subject: str, text: str) -> LedgerProblem:
    return LedgerProblem(kind="mlflow", subject=subject, text=text)
