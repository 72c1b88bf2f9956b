"""Write the ledger into MLflow: a run for each record, a model version for each checkpoint, and the aliases."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from simgate.errors import SimgateError
from simgate.evidence import mlflow_runs as runs
from simgate.evidence.aliases import PRODUCTION, Aliases, describe_approval
from simgate.evidence.cards import read_card
from simgate.evidence.decisions import check_folder
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, describe_record
from simgate.evidence.mlflow_runs import CheckpointEvent
from simgate.evidence.model_versions import ModelVersions, logged_model_id
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, SignedRecord
from simgate.evidence.store import EvidenceStore, LostEvidence
from simgate.evidence.tracking import RECORD_TAG, SHA256_TAG, MlflowTracking
from simgate.gate.checks.leaks import TrainingRecord
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.scenarios.suite import Suite
from simgate.system.text import escape_markdown, short_list
from simgate.workspace import documents
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import safe_restore_path

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MAX_RECORDS_PER_RUN = 20
"""The most records that one run indexes. A new clone's empty MLflow would otherwise get the whole history."""
_MAX_DESCRIPTION_CHARACTERS = 4500
"""MLflow's limit on a description is 5,000."""
_MAX_LINKED_VERSIONS = 5
"""A link to the version of each of many tasks would leave no room in a description for the summary."""

# How many characters of the sentence about an approval or a revocation go into each place.
_SENTENCE_IN_RUN_DESCRIPTION = 2000
_SENTENCE_IN_VERSION_TAG = 1000
_SENTENCE_IN_VERSION_DESCRIPTION = 200


def indexed_records(ledger: Ledger) -> list[SignedRecord[CheckpointEvent]]:
    """Return the records that belong in MLflow: the trusted decisions, approvals and revocations, the oldest first."""
    records = [record for record in ledger.trusted_records() if isinstance(record.event, CheckpointEvent)]
    return cast(list[SignedRecord[CheckpointEvent]], records)


@dataclass(frozen=True)
class _PendingRecord:
    """A record that has no finished run in MLflow."""

    record: SignedRecord[CheckpointEvent]
    unfinished_run: Any
    """The run that an interrupted attempt left behind, or None."""


class MlflowIndex:
    """Brings MLflow up to date with the ledger."""

    def __init__(
        self,
        workspace: WorkspaceFolder,
        ledger: Ledger,
        store: EvidenceStore,
        tracking: MlflowTracking,
        client: "MlflowClient",
    ) -> None:
        self._workspace = workspace
        self._ledger = ledger
        self._store = store
        self._tracking = tracking
        self._client = client
        self._versions = ModelVersions(workspace, tracking, client)
        self._experiment_id = self._versions.experiment_id
        self.run_ids: dict[str, str] = {}
        """The runs that have been looked up or added, by their record's hash."""
        self._candidates: dict[str, tuple[ResultPaths, Checkpoint]] = {}
        self.warnings: list[str] = []
        self.added_count = 0

    def catch_up(self, repair: bool) -> None:
        """Move the aliases, and add the newest records that MLflow lacks.

        With `repair`, add every record that it lacks, and undo changes to the runs that it has.
        """
        records = indexed_records(self._ledger)
        if repair:
            pending = self._repair_runs_and_find_pending(records)
            events = [record.event for record in records]
        else:
            pending = self._find_newest_pending(records)
            events = [item.record.event for item in pending if not _is_demonstration(item.record.event)]

        previous_aliases = Aliases(records[: len(records) - len(pending)])
        current_aliases = Aliases(records)
        for task in sorted({task for event in events for task in event.tasks}):
            self._set_aliases(task, previous_aliases, current_aliases, repair)

        for item in pending:
            try:
                self._add_run(item.record, item.unfinished_run)
            except LostEvidence as error:
                self.warnings.append(f"{describe_record(item.record.name)} is left out of MLflow. {error}")

    def _find_newest_pending(self, records: list[SignedRecord[CheckpointEvent]]) -> list[_PendingRecord]:
        """Return the records after the newest one that has a finished run, the oldest first."""
        pending: list[_PendingRecord] = []
        for record in reversed(records[-_MAX_RECORDS_PER_RUN:]):
            run = next(self._tracking.record_runs(self._client, record.sha256), None)
            if run and run.info.status == "FINISHED":
                self.run_ids[record.sha256] = run.info.run_id
                break
            pending.insert(0, _PendingRecord(record, run))
        return pending

    def _repair_runs_and_find_pending(self, records: list[SignedRecord[CheckpointEvent]]) -> list[_PendingRecord]:
        """Repair each finished run, and return all the records that have none, the oldest first."""
        runs_by_record = {run.data.tags[RECORD_TAG]: run for run in self._tracking.record_runs(self._client)}
        pending: list[_PendingRecord] = []
        for record in reversed(records):
            run = runs_by_record.get(record.sha256)
            if run and run.info.status == "FINISHED":
                self.run_ids[record.sha256] = run.info.run_id
                self._repair_run(record, run)
            else:
                pending.insert(0, _PendingRecord(record, run))
        return pending

    def _verified_files(self, decision_id: str) -> ResultPaths:
        """Return the paths in a decision's folder after checking every file, so that MLflow gets nothing altered."""
        record = self._ledger.decisions.get(decision_id)
        if not record:
            raise LostEvidence(f"The ledger lacks the decision {decision_id}.")
        problem = next(check_folder(self._workspace, record.event, record.event.files), None)
        if problem is not None:
            raise LostEvidence(problem.text)
        return ResultPaths(self._workspace.decisions / decision_id)

    def _candidate_of(self, decision_id: str) -> tuple[ResultPaths, Checkpoint]:
        """Return a decision's verified files and its candidate, which are read once for all its tasks."""
        if decision_id not in self._candidates:
            files = self._verified_files(decision_id)
            self._candidates[decision_id] = (files, Lineups.read(files.lineup).candidate)
        return self._candidates[decision_id]

    def _add_run(self, record: SignedRecord[CheckpointEvent], unfinished_run: Any) -> None:
        """Write a record's run. It is marked as finished last, so that an interrupted attempt is taken up again."""
        from mlflow.entities import LoggedModelInput, RunTag

        client = self._client
        event = record.event
        at_ms = int(record.at.timestamp() * 1000)
        files = self._verified_files(event.decision)
        decision = Decision.read(files.decision)
        candidate_versions = self._register_checkpoints(files)
        self._link_training_datasets(candidate_versions, files)

        tags = runs.run_tags(record, decision)
        run = unfinished_run or client.create_run(
            self._experiment_id, start_time=at_ms, tags={RECORD_TAG: record.sha256}, run_name=tags["mlflow.runName"]
        )
        run_id = run.info.run_id
        self.run_ids[record.sha256] = run_id
        tags["mlflow.note.content"] = self._describe_run(record, run_id, candidate_versions, files)
        client.log_batch(run_id, tags=[RunTag(key, value) for key, value in tags.items()])

        model_ids = dict.fromkeys(map(logged_model_id, candidate_versions))
        models = [LoggedModelInput(model_id) for model_id in model_ids]
        datasets = runs.dataset_inputs(event, self._store.stored_files) if isinstance(event, DecisionEvent) else []
        client.log_inputs(run_id, datasets, models)
        client.log_artifact(run_id, str(self._workspace.ledger / record.name))
        if isinstance(event, DecisionEvent):
            self._log_decision(run_id, decision, files, at_ms)

        for version in candidate_versions:
            self._note_on_version(client.get_model_version(version.name, version.version), record, run_id)
        client.set_terminated(run_id, end_time=at_ms)
        self.added_count += 1

    def _log_decision(self, run_id: str, decision: Decision, files: ResultPaths, at_ms: int) -> None:
        self._client.log_batch(run_id, params=runs.run_params(decision), metrics=runs.run_metrics(decision, at_ms))
        self._client.log_artifacts(run_id, str(files.decision.parent))
        scenarios = [
            documents.dump(entry.scenario.model_dump(mode="json", exclude_defaults=True))
            for entry in Suite.read(files.suite).entries
        ]
        self._client.log_text(run_id, "---\n".join(scenarios), "scenarios.yaml")

    def _register_checkpoints(self, files: ResultPaths) -> list[Any]:
        """Give a model version to each checkpoint that a decision compared. Return the candidate's, one per task."""
        candidate_versions = []
        for lineup in Lineups.read(files.lineup).tasks:
            versions = [self._model_version(checkpoint, files) for checkpoint in lineup.distinct()]
            candidate_versions.append(versions[0])  # The candidate comes first.
        return candidate_versions

    def _model_version(self, checkpoint: Checkpoint, files: ResultPaths) -> Any:
        """Return a checkpoint's version. A new one comes from the evidence store, as the workspace may have changed."""

        def restore(folder: Path) -> None:
            hashes = InputFiles.read(files.input_files).checkpoint_hashes(checkpoint)
            self._store.restore((folder / safe_restore_path(path), sha256) for path, sha256 in hashes.items())

        return self._versions.get_or_register(checkpoint, restore)

    def _link_training_datasets(self, versions: list[Any], files: ResultPaths) -> None:
        for dataset in TrainingRecord.read(files.training).datasets:
            try:
                card = read_card(self._workspace, dataset.id)
            except SimgateError as error:
                self.warnings.append(f"{dataset.id} is left out of MLflow. {error}")
                continue
            for version in versions:
                self._versions.link_dataset(version, dataset.id, card)

    def _run_url(self, run_id: str) -> str:
        return f"#/experiments/{self._experiment_id}/runs/{run_id}"

    def _describe_run(
        self, record: SignedRecord[CheckpointEvent], run_id: str, versions: list[Any], files: ResultPaths
    ) -> str:
        """Return the Markdown at the top of a run's page: links, with the decision's summary or who approved what."""
        event = record.event
        links = [
            f"[{escape_markdown(version.name)} {version.version}](#/models/{version.name}/versions/{version.version})"
            for version in versions[:_MAX_LINKED_VERSIONS]
        ]
        if isinstance(event, DecisionEvent):
            pages = {
                "Report": files.report.name,
                "Safety case": files.safety_case_page.name,
                "Scenarios": "scenarios.yaml",
            }
            for label, name in pages.items():
                links.append(f"[{label}]({self._run_url(run_id)}/artifacts/{name})")
            summary = files.summary.read_text(encoding="utf-8")
            return _fit_description(" · ".join(links) + "\n\n" + summary)

        decision_record = self._ledger.decisions[event.decision]
        for decision_run in self._tracking.record_runs(self._client, decision_record.sha256):
            links.append(f"[Decision {event.decision}]({self._run_url(decision_run.info.run_id)})")
        sentence = escape_markdown(describe_approval(event)[:_SENTENCE_IN_RUN_DESCRIPTION])
        return sentence + "\n\n" + " · ".join(links)

    def _note_on_version(self, version: Any, record: SignedRecord[CheckpointEvent], run_id: str) -> None:
        """Tag a model version with a record, and add the record to the top of the list in its description."""
        event = record.event
        day = f"{record.at:%Y-%m-%d}"
        if isinstance(event, DecisionEvent):
            tags = {"simgate.last_verdict": event.label, "simgate.last_decision": event.decision}
            summary = f"decision {event.decision}"
        else:
            sentence = describe_approval(event)
            dated_sentence = f"{day}: {sentence}"[:_SENTENCE_IN_VERSION_TAG]
            tags = {"simgate.approval": dated_sentence}
            if isinstance(event, ApprovalEvent) and event.overrides:
                tags["simgate.override"] = dated_sentence  # A separate tag, which a later plain approval leaves alone.
            summary = escape_markdown(sentence[:_SENTENCE_IN_VERSION_DESCRIPTION])
        for key, value in tags.items():
            self._client.set_model_version_tag(version.name, version.version, key, value)

        heading, _, earlier_lines = (version.description or "").partition("\n\n")
        if run_id not in earlier_lines:
            line = f"- {day} [{runs.event_title(event)}]({self._run_url(run_id)}): {summary}"
            description = _fit_description(f"{heading}\n\n{line}\n{earlier_lines}")
            self._client.update_model_version(version.name, version.version, description)

    def _repair_run(self, record: SignedRecord[CheckpointEvent], run: Any) -> None:
        """Undo what has been deleted or changed in a record's run, with a warning for each repair."""
        event = record.event
        if run.info.lifecycle_stage != "active":
            self._client.restore_run(run.info.run_id)
            self.warnings.append(f"The run of {event.decision} had been deleted in MLflow, and is back.")
        try:
            decision = Decision.read(self._verified_files(event.decision).decision)
        except LostEvidence:
            decision = None

        for key, expected in runs.run_tags(record, decision).items():
            actual = run.data.tags.get(key)
            if actual != expected:
                self._client.set_tag(run.info.run_id, key, expected)
                self.warnings.append(f"In MLflow, {key} of {event.decision} was '{actual}', and is put back.")
        if decision and isinstance(event, DecisionEvent):
            self._repair_metrics(run, decision)
            self._repair_artifacts(run, decision, event)

    def _repair_metrics(self, run: Any, decision: Decision) -> None:
        now_ms = int(time.time() * 1000)
        metrics = runs.differing_metrics(run, decision, now_ms)
        if metrics:
            self._client.log_batch(run.info.run_id, metrics=metrics)
            keys = [metric.key for metric in metrics]
            self.warnings.append(f"In MLflow, {short_list(keys, 3)} of {decision.id} is put back.")

    def _repair_artifacts(self, run: Any, decision: Decision, event: DecisionEvent) -> None:
        names = self._tracking.differing_files(run.info.artifact_uri, event.files)
        if names:
            for name in names:
                self._client.log_artifact(run.info.run_id, str(self._workspace.decisions / decision.id / name))
            self.warnings.append(f"In MLflow, {short_list(names, 3)} of {decision.id} is put back.")

    def _set_aliases(self, task: str, previous: Aliases, current: Aliases, repair: bool) -> None:
        """Make a task's aliases in MLflow match `current`. Warn of one that did not match `previous` either."""
        model = self._tracking.find_model(self._client, task)
        model_name = self._tracking.model_name(task)
        for alias, event in current.for_task(task).items():
            if alias == PRODUCTION and task not in current.approvals and not repair:
                continue  # Until the first approval, a team may point it at what its fleet already runs.

            version_number = model.aliases.get(alias) if model else None
            actual_sha256 = None
            if version_number:
                actual_sha256 = self._client.get_model_version(model_name, version_number).tags.get(SHA256_TAG, "")
            if actual_sha256 == _checkpoint_sha256(event):
                continue
            if version_number and actual_sha256 != _checkpoint_sha256(previous.for_task(task)[alias]):
                self.warnings.append(
                    f"MLflow had the alias {alias} on version {version_number} of {model_name}, where no record put it."
                )

            if event:
                files, candidate = self._candidate_of(event.decision)
                version = self._model_version(candidate.for_task(task), files)
                self._client.set_registered_model_alias(model_name, alias, version.version)
            else:
                self._client.delete_registered_model_alias(model_name, alias)


def _is_demonstration(event: CheckpointEvent) -> bool:
    return isinstance(event, DecisionEvent) and event.demonstration


def _checkpoint_sha256(event: CheckpointEvent | None) -> str | None:
    return event.sha256 if event else None


def _fit_description(text: str) -> str:
    """Cut a description that is too long for MLflow at the end of a line."""
    if len(text) <= _MAX_DESCRIPTION_CHARACTERS:
        return text
    return text[:_MAX_DESCRIPTION_CHARACTERS].rpartition("\n")[0]
