"""Write the ledger into MLflow: a run for each record, a version for each checkpoint, and the aliases."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from simgate.errors import SimgateError
from simgate.evidence import runs
from simgate.evidence.aliases import PRODUCTION, Aliases, told
from simgate.evidence.cards import read_card
from simgate.evidence.decisions import check_folder
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, describe_record
from simgate.evidence.model_versions import ModelVersions
from simgate.evidence.runs import OnCheckpoint
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.evidence.store import EvidenceStore, LostEvidence
from simgate.evidence.tracking import RECORD, SHA256, MlflowTracking
from simgate.gate.checks.leaks import TrainingRecord
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.scenarios.suite import Suite
from simgate.system.text import markdown, some
from simgate.workspace import documents
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import inside

if TYPE_CHECKING:
    from mlflow import MlflowClient

CAUGHT_UP = 20
"""The most records that one run indexes. A new clone's own MLflow would otherwise take the whole history."""
_NOTE_CHARACTERS = 4500
"""MLflow's limit on a description is 5,000."""


def indexed_records(ledger: Ledger) -> list[SignedRecord[OnCheckpoint]]:
    return [cast(SignedRecord[OnCheckpoint], one) for one in ledger.believed() if isinstance(one.event, OnCheckpoint)]


class MlflowIndex:
    def __init__(
        self,
        workspace: WorkspaceFolder,
        ledger: Ledger,
        vault: EvidenceStore,
        tracking: MlflowTracking,
        client: "MlflowClient",
    ) -> None:
        self._workspace, self._ledger, self._vault, self._tracking, self._client = (
            workspace,
            ledger,
            vault,
            tracking,
            client,
        )
        self._versions = ModelVersions(workspace, tracking, client)
        self._experiment = self._versions.experiment
        self.runs, self.warnings, self.added = dict[str, str](), list[str](), 0

    def catch_up(self, repair: bool) -> None:
        records, pending = indexed_records(self._ledger), list[tuple[SignedRecord[OnCheckpoint], Any]]()
        known = {run.data.tags[RECORD]: run for run in self._tracking.runs(self._client)} if repair else {}
        for signed in reversed(records if repair else records[-CAUGHT_UP:]):
            run = known.get(signed.sha256) if repair else next(self._tracking.runs(self._client, signed.sha256), None)
            if not run or run.info.status != "FINISHED":
                pending.insert(0, (signed, run))
                continue
            self.runs[signed.sha256] = run.info.run_id
            if not repair:
                break
            self._put_back(signed, run)
        real = [one for one, _ in pending if not (isinstance(one.event, DecisionEvent) and one.event.demonstration)]
        for task in sorted({task for one in (records if repair else real) for task in one.event.tasks}):
            self._set_aliases(task, Aliases(records[: len(records) - len(pending)]), Aliases(records), repair)
        for signed, run in pending:
            try:
                self._add(signed, run)
            except LostEvidence as error:
                self.warnings.append(f"{describe_record(signed.name)} is left out of MLflow. {error}")

    def _files(self, decision: str) -> ResultPaths:
        """MLflow must not be handed what was altered."""
        if not (signed := self._ledger.decisions.get(decision)):
            raise LostEvidence(f"The ledger lacks the decision {decision}.")
        for problem in check_folder(self._workspace, signed.event, signed.event.files):
            raise LostEvidence(problem.text)
        return ResultPaths(self._workspace.decisions / decision)

    def _add(self, signed: SignedRecord[OnCheckpoint], unfinished: Any) -> None:
        from mlflow.entities import LoggedModelInput, RunTag

        client, event, at_ms = self._client, signed.event, int(signed.at.timestamp() * 1000)
        files = self._files(event.decision)
        decision, lineups = Decision.read(files.decision), Lineups.read(files.lineup).tasks
        versions = [[self._version(one, files) for one in lineup.distinct()][0] for lineup in lineups]  # noqa: RUF015
        self._tie(versions, files)
        tags = runs.tags_of(signed, decision)
        run = (
            unfinished or client.create_run(self._experiment, at_ms, {RECORD: signed.sha256}, tags["mlflow.runName"])
        ).info.run_id
        self.runs[signed.sha256] = run
        tags["mlflow.note.content"] = self._note(signed, run, versions, files)
        client.log_batch(run, tags=[RunTag(key, value) for key, value in tags.items()])
        models = [LoggedModelInput(str(one.source).removeprefix("models:/")) for one in versions]
        client.log_inputs(
            run, runs.datasets_of(event, self._vault.kept) if isinstance(event, DecisionEvent) else [], models
        )
        client.log_artifact(run, str(self._workspace.ledger / signed.name))
        if isinstance(event, DecisionEvent):
            client.log_batch(run, params=runs.params_of(decision), metrics=runs.metrics_of(decision, at_ms))
            client.log_artifacts(run, str(files.decision.parent))
            scenarios = (
                e.scenario.model_dump(mode="json", exclude_defaults=True) for e in Suite.read(files.suite).entries
            )
            client.log_text(run, "---\n".join(map(documents.dump, scenarios)), "scenarios.yaml")
        for version in versions:
            self._tell(client.get_model_version(version.name, version.version), signed, run)
        client.set_terminated(run, end_time=at_ms)
        self.added += 1

    def _link(self, run: str) -> str:
        return f"#/experiments/{self._experiment}/runs/{run}"

    def _note(self, signed: SignedRecord[OnCheckpoint], run: str, versions: list[Any], files: ResultPaths) -> str:
        links = [
            f"[{markdown(one.name)} {one.version}](#/models/{one.name}/versions/{one.version})" for one in versions
        ]
        if not isinstance(event := signed.event, DecisionEvent):
            decided = self._tracking.runs(self._client, self._ledger.decisions[event.decision].sha256)
            links += [f"[Decision {event.decision}]({self._link(one.info.run_id)})" for one in decided]
            return f"{markdown(told(event)[:2000])}\n\n{' · '.join(links)}"
        pages = {"Report": files.report.name, "Safety case": files.case_page.name, "Scenarios": "scenarios.yaml"}
        links += (f"[{label}]({self._link(run)}/artifacts/{name})" for label, name in pages.items())
        return _shortened(f"{' · '.join(links)}\n\n{files.summary.read_text(encoding='utf-8')}")

    def _tell(self, version: Any, signed: SignedRecord[OnCheckpoint], run: str) -> None:
        """A version's description lists its records, the newest first."""
        event, (head, _, listed) = signed.event, (version.description or "").partition("\n\n")
        if isinstance(event, DecisionEvent):
            tags, said = {"last_verdict": event.label, "last_decision": event.decision}, f"decision {event.decision}"
        else:
            # An override has a tag of its own, which no later approval replaces.
            overrides = getattr(event, "overrides", None)
            tags = dict.fromkeys(
                ("approval", *["override"] * bool(overrides)), f"{signed.at:%Y-%m-%d}: {told(event)}"[:1000]
            )
            said = markdown(told(event)[:200])
        for key, value in tags.items():
            self._client.set_model_version_tag(version.name, version.version, f"simgate.{key}", value)
        if run not in listed:
            line = f"- {signed.at:%Y-%m-%d} [{runs.title(event)}]({self._link(run)}): {said}"
            self._client.update_model_version(version.name, version.version, _shortened(f"{head}\n\n{line}\n{listed}"))

    def _put_back(self, signed: SignedRecord[OnCheckpoint], run: Any) -> None:
        if run.info.lifecycle_stage != "active":
            self._client.restore_run(run.info.run_id)
            self.warnings.append(f"The run of {signed.event.decision} had been deleted in MLflow, and is back.")
        try:
            decision = Decision.read(self._files(signed.event.decision).decision)
        except LostEvidence:
            decision = None
        for key, value in runs.tags_of(signed, decision).items():
            if (found := run.data.tags.get(key)) != value:
                self._client.set_tag(run.info.run_id, key, value)
                self.warnings.append(f"In MLflow, {key} of {signed.event.decision} was '{found}', and is put back.")
        if not (decision and isinstance(event := signed.event, DecisionEvent)):
            return
        if metrics := runs.differing_metrics(run, decision, int(time.time() * 1000)):
            self._client.log_batch(run.info.run_id, metrics=metrics)
            self.warnings.append(f"In MLflow, {some([one.key for one in metrics], 3)} of {decision.id} is put back.")
        if names := self._tracking.differing(run.info.artifact_uri, event.files):
            for name in names:
                self._client.log_artifact(run.info.run_id, str(self._workspace.decisions / decision.id / name))
            self.warnings.append(f"In MLflow, {some(names, 3)} of {decision.id} is put back.")

    def _set_aliases(self, task: str, before: Aliases, now: Aliases, repair: bool) -> None:
        model, name = self._tracking.model(self._client, task), self._tracking.model_name(task)
        for alias, event in now.of(task).items():
            if alias == PRODUCTION and task not in now.approvals and not repair:
                continue  # Until the first approval, a team may point it at what its fleet already runs.
            number = model.aliases.get(alias) if model else None
            found = number and self._client.get_model_version(name, number).tags.get(SHA256, "")
            if found == (event and event.sha256):
                continue
            if number and found != ((was := before.of(task)[alias]) and was.sha256):
                self.warnings.append(
                    f"MLflow had the alias {alias} on version {number} of {name}, where no record put it."
                )
            if event:
                files = self._files(event.decision)
                version = self._version(Lineups.read(files.lineup).candidate.on(task), files)
                self._client.set_registered_model_alias(name, alias, version.version)
            else:
                self._client.delete_registered_model_alias(name, alias)

    def _version(self, checkpoint: Checkpoint, files: ResultPaths) -> Any:
        """From the kept files, since the workspace's may have changed."""

        def restore(folder: Path) -> None:
            kept = InputFiles.read(files.sources).of_checkpoint(checkpoint)
            self._vault.restore((folder / inside(path), sha256) for path, sha256 in kept.items())

        return self._versions.of(checkpoint, restore)

    def _tie(self, versions: list[Any], files: ResultPaths) -> None:
        for one in TrainingRecord.read(files.training).datasets:
            try:
                card = read_card(self._workspace, one.id)
            except SimgateError as error:
                self.warnings.append(f"{one.id} is left out of MLflow. {error}")
                continue
            for version in versions:
                self._versions.tie(version, one.id, card)


def _shortened(text: str) -> str:
    return text if len(text) <= _NOTE_CHARACTERS else text[:_NOTE_CHARACTERS].rpartition("\n")[0]
