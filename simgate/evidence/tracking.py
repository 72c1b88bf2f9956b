"""MLflow, the index that people browse. A task is a registered model, and each checkpoint is a version of it."""

import json
import logging
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.errors import InputError, SimgateError, describe
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.workspace import Results, Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # Its own 7 retries wait for minutes on a server that is down.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
}


@dataclass(frozen=True)
class Registered:
    name: str
    sha256: str | None


class Tracking:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._experiment = workspace, workspace.settings.mlflow.experiment
        self._given = workspace.settings.mlflow.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._database = workspace.state / "mlflow.db"

    def model_name(self, task: str) -> str:
        return re.sub(r"[^\w.-]+", "-", f"{self._experiment}-{task}").strip("-")

    def production(self, task: str) -> Registered | None:
        if not self._given and not self._database.exists():
            return None
        with self._client() as client:
            model = self._model(client, task)
            if model is None or "production" not in model.aliases:
                return None
            version = client.get_model_version(model.name, model.aliases["production"])
            return Registered(f"version {version.version} of {model.name}", version.tags.get("simgate.sha256"))

    def reach(self) -> None:
        with self._client() as client:
            client.search_experiments(max_results=1)

    def download(self, address: str, folder: Path) -> Path:
        """The files of a `models:/` address."""
        with self._client():
            from mlflow.artifacts import download_artifacts
            from mlflow.exceptions import MlflowException

            try:
                found = Path(download_artifacts(artifact_uri=address, dst_path=str(folder)))
            except MlflowException as error:
                if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE") or "proper models" in str(
                    error
                ):
                    raise InputError(f"MLflow has no {address}: {error.message}") from error
                raise
        (found / "registered_model_meta").unlink(
            missing_ok=True
        )  # It names the address, and is no part of the content.
        return found

    def index(self, folder: Path, dvc_hashes: dict[str, str]) -> str:
        """Register the checkpoints of the decision in `folder`, and give it a run unless it has one. Returns its id."""
        files = Results(folder)
        decision, lineups = Decision.read(files.decision), Lineups.read(files.lineup).tasks
        with self._client() as client:
            experiment = self._experiment_id(client)
            query = f"tags.`simgate.decision` = '{decision.id}' and attributes.status = 'FINISHED'"
            if runs := client.search_runs([experiment], query, max_results=1):
                return str(runs[0].info.run_id)
            registered = [[self._register(client, experiment, one) for one in lineup.distinct()] for lineup in lineups]
            versions = [of_task[0] for of_task in registered]
            run = client.create_run(
                experiment, run_name=f"{decision.candidate.name}: {decision.label}", tags=_tags(decision)
            )
            _log(client, run.info.run_id, decision, versions, dvc_hashes)
            client.log_artifacts(run.info.run_id, str(folder))
            for key, value in (("verdict", decision.label), ("decision", decision.id)):
                for version in versions:
                    client.set_model_version_tag(version.name, version.version, f"simgate.last_{key}", value)
            client.set_terminated(run.info.run_id)
            return str(run.info.run_id)

    @contextmanager
    def _client(self) -> Iterator["MlflowClient"]:
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                import mlflow

                for logger in ("mlflow", "alembic"):
                    logging.getLogger(logger).setLevel(logging.ERROR)
                uri = self._given or f"sqlite:///{self._database}"
                mlflow.set_tracking_uri(uri)  # A model's files are found through this one, whatever the client's is.
                mlflow.set_registry_uri(uri)
                yield mlflow.MlflowClient(uri, uri)
        except SimgateError:
            raise
        except Exception as error:
            raise SimgateError(f"MLflow failed: {re.sub(r'://[^/@ ]*@', '://', describe(error))}") from error

    def _experiment_id(self, client: "MlflowClient") -> str:
        if found := client.get_experiment_by_name(self._experiment):
            return str(found.experiment_id)
        local = not (self._given or "").startswith(("http", "databricks"))
        return client.create_experiment(
            self._experiment, (self._workspace.state / "mlflow").as_uri() if local else None
        )

    def _model(self, client: "MlflowClient", task: str) -> Any:
        found = client.search_registered_models(f"name = '{self.model_name(task)}'")
        return client.get_registered_model(found[0].name) if found else None

    def _register(self, client: "MlflowClient", experiment: str, checkpoint: Checkpoint) -> "ModelVersion":
        name = self.model_name(checkpoint.task)
        if self._model(client, checkpoint.task) is None:
            client.create_registered_model(name, description=f"The checkpoints of the task {checkpoint.task}.")
        if found := client.search_model_versions(f"name = '{name}' and tags.`simgate.sha256` = '{checkpoint.sha256}'"):
            return client.get_model_version(name, found[0].version)
        tags = {"simgate.checkpoint": checkpoint.name, "simgate.sha256": checkpoint.sha256}
        logged = client.create_logged_model(
            experiment, name=checkpoint.name.replace(".", "_"), tags=tags, model_type=checkpoint.manifest.kind
        )
        client.log_model_artifacts(logged.model_id, str(self._workspace.root / checkpoint.folder))
        client.finalize_logged_model(logged.model_id, "READY")
        description = f"{checkpoint.name}. {checkpoint.manifest.description}".strip()
        return client.create_model_version(
            name, logged.model_uri, tags=tags, description=description, model_id=logged.model_id
        )


def _tags(decision: Decision) -> dict[str, str]:
    return {
        "simgate.decision": decision.id,
        "simgate.verdict": decision.label,
        "simgate.demonstration": str(decision.demonstration).lower(),
        "simgate.candidate_sha256": decision.candidate.sha256,
        **{f"check/{_key(check.name)}": f"{check.status}: {check.reason}"[:5000] for check in decision.checks},
    }


def _key(name: str) -> str:
    """A stratum's name is a user's text, and MLflow takes few characters in a key."""
    return "/".join(re.sub(r"[^\w.-]", "_", part).strip(".") or "_" for part in name.split("/", 1))[:200]


def _log(
    client: "MlflowClient", run: str, decision: Decision, versions: "list[ModelVersion]", dvc_hashes: dict[str, str]
) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param

    gate = decision.settings.model_dump()
    params = {
        "candidate": decision.candidate.name,
        "baseline": decision.against or "none",
        "task": ", ".join(decision.candidate.tasks),
        "engine": decision.engines,
        **{f"gate.{part}.{key}": value for part in ("trials", "probes") for key, value in gate.pop(part).items()},
        **{f"gate.{key}": value for key, value in gate.items()},
        **{f"version.{key}": value for one in decision.runtimes.values() for key, value in one.versions.items()},
    }
    metrics: dict[str, float | None] = {f"attempts.{key}": value for key, value in decision.attempts}
    for check in decision.checks:
        rate = check.rate
        numbers = {"rate": rate.value, "lower": rate.lower, "upper": rate.upper, "count": rate.finished} if rate else {}
        numbers |= check.score.model_dump() if check.score else {}
        metrics |= {f"{_key(check.name)}.{key}": value for key, value in (numbers | check.numbers).items()}
    now_ms = int(time.time() * 1000)
    client.log_batch(
        run,
        params=[Param(key, str(value)) for key, value in params.items()],
        metrics=[Metric(key, value, now_ms, 0) for key, value in metrics.items() if value is not None],
    )
    datasets = [
        DatasetInput(
            Dataset(path, md5, "dvc", json.dumps({"path": path, "md5": md5})), [InputTag("mlflow.data.context", "gate")]
        )
        for path, md5 in dvc_hashes.items()
    ]
    client.log_inputs(run, datasets, [LoggedModelInput(str(one.source).removeprefix("models:/")) for one in versions])
