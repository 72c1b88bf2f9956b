"""Connect to MLflow, the index that people browse. A task is a registered model, and a checkpoint is a version of it.

Unless params.yaml or MLFLOW_TRACKING_URI names another, the workspace uses a local SQLite database.
"""

import logging
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.errors import InputError, SimgateError, describe_error
from simgate.evidence import mlflow_file
from simgate.policies.content import MANIFEST
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

RECORD_TAG = "simgate.record"
"""The tag of a run that has the hash of its ledger record."""
RECORD_NAME_TAG = "simgate.record_name"
"""The tag of a run that has the file name of its ledger record."""
SHA256_TAG = "simgate.sha256"
"""The tag of a model version that has the hash of its checkpoint."""

_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # MLflow's default of 7 waits for minutes on a server that is down.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
}
_MODEL_META_FILE = "registered_model_meta"
"""MLflow adds this file to a download. It names the address, and is not part of the checkpoint."""
_RUNS_PER_PAGE = 200


class DamagedIndex(SimgateError):
    """The workspace's local MLflow database cannot be used."""


@dataclass(frozen=True)
class RegisteredCheckpoint:
    """The checkpoint that an alias points at."""

    name: str
    sha256: str | None
    """None for a model version that lacks simgate's tag."""


class MlflowTracking:
    """A workspace's MLflow. Importing MLflow takes seconds, so that waits until a client is needed."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace = workspace
        self._experiment_name = workspace.settings.mlflow.experiment
        self._configured_uri = workspace.settings.mlflow.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._database = workspace.state / "mlflow.db"
        self._artifacts = workspace.state / "mlflow"
        self._run_id_cache = self._database.with_suffix(".noted")

    @property
    def exists(self) -> bool:
        """Whether there is an MLflow to ask. A new clone lacks the local database."""
        return bool(self._configured_uri) or self._database.exists()

    @contextmanager
    def client(self) -> Iterator["MlflowClient"]:
        """Yield an MLflow client, creating the local database if needed. Errors in the block become SimgateErrors."""
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield self._connect()
        except SimgateError:
            raise
        except Exception as error:
            if not self._configured_uri and mlflow_file.is_damaged(self._database, error):
                raise DamagedIndex(
                    f"MLflow's database {self._database} is damaged. It is only an index of the ledger: delete it, "
                    "and run `simgate audit sync` to build it again."
                ) from error
            without_credentials = re.sub(r"://[^/@ ]*@", "://", describe_error(error))
            raise SimgateError(f"MLflow failed: {without_credentials}") from error

    def check_connection(self) -> None:
        """Raise SimgateError unless MLflow answers."""
        with self.client() as client:
            client.search_experiments(max_results=1)

    def experiment_id(self, client: "MlflowClient") -> str:
        """Return the id of the workspace's experiment, creating the experiment if needed."""
        experiment = client.get_experiment_by_name(self._experiment_name)
        if experiment:
            return str(experiment.experiment_id)
        is_server = (self._configured_uri or "").startswith(("http", "databricks"))
        artifact_location = None if is_server else self._artifacts.as_uri()
        return client.create_experiment(self._experiment_name, artifact_location)

    def model_name(self, task: str) -> str:
        """Return the name of a task's registered model."""
        return re.sub(r"[^\w.-]+", "-", f"{self._experiment_name}-{task}").strip("-")

    def find_model(self, client: "MlflowClient", task: str) -> Any:
        """Return a task's registered model, or None."""
        matches = client.search_registered_models(f"name = '{self.model_name(task)}'")
        return client.get_registered_model(matches[0].name) if matches else None

    def record_runs(self, client: "MlflowClient", record_sha256: str | None = None) -> Iterator[Any]:
        """Yield the runs of all ledger records, or of the record with this hash. Deleted runs are included."""
        from mlflow.entities import ViewType

        experiment = client.get_experiment_by_name(self._experiment_name)
        if not experiment:
            return
        condition = f"= '{record_sha256}'" if record_sha256 else "LIKE '%'"
        query = f"tags.`{RECORD_TAG}` {condition}"
        page_token = None
        while True:
            page = client.search_runs(
                [experiment.experiment_id], query, ViewType.ALL, max_results=_RUNS_PER_PAGE, page_token=page_token
            )
            yield from page
            page_token = page.token
            if not page_token:
                return

    def production(self, task: str) -> RegisteredCheckpoint | None:
        """Return the model version that has MLflow's alias `production` for a task."""
        if not self.exists:
            return None
        if not self._configured_uri and mlflow_file.lacks_alias(self._database, self.model_name(task), "production"):
            return None  # This answer needs no import of MLflow.
        with self.client() as client:
            model = self.find_model(client, task)
            if model is None or "production" not in model.aliases:
                return None
            version = client.get_model_version(model.name, model.aliases["production"])
            return RegisteredCheckpoint(f"version {version.version} of {model.name}", version.tags.get(SHA256_TAG))

    def download(self, address: str, folder: Path) -> Path:
        """Download the files of a `models:/` address into a folder, and return where they are."""
        with self.client():
            from mlflow.artifacts import download_artifacts
            from mlflow.exceptions import MlflowException

            try:
                downloaded = Path(download_artifacts(artifact_uri=address, dst_path=str(folder)))
            except MlflowException as error:
                is_unknown = error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
                is_malformed = "proper models" in str(error)
                if is_unknown or is_malformed:
                    raise InputError(f"MLflow has no {address}: {error.message}") from error
                raise
        (downloaded / _MODEL_META_FILE).unlink(missing_ok=True)
        return downloaded

    def differing_files(self, address: str, expected_hashes: Mapping[str, str], allow_extra: bool = True) -> list[str]:
        """Return the names of the files at an MLflow address that are missing or lack their expected hash.

        Unless extra files are allowed, the names of unexpected files are returned too. Call it with a client open.
        """
        from mlflow.artifacts import download_artifacts
        from mlflow.exceptions import MlflowException

        with tempfile.TemporaryDirectory(dir=self._workspace.state) as scratch:
            try:
                folder = Path(download_artifacts(artifact_uri=address, dst_path=scratch))
            except (MlflowException, OSError):
                return sorted(expected_hashes)
            actual_hashes = {path.relative_to(folder).as_posix(): hash_file(path) for path in files_in(folder)}

        names = [name for name, sha256 in expected_hashes.items() if actual_hashes.get(name) != sha256]
        if not allow_extra:
            allowed = {*expected_hashes, _MODEL_META_FILE, MANIFEST}
            names += actual_hashes.keys() - allowed
        return sorted(names)

    def cache_run_id(self, record_sha256: str, run_id: str) -> None:
        """Remember the run of the newest record, so that a later run with nothing new need not import MLflow."""
        with suppress(OSError):
            self._run_id_cache.write_text(f"{self._cache_stamp(record_sha256)} {run_id}")

    def cached_run_id(self, record_sha256: str) -> str | None:
        """Return the remembered run of a record, if the database is local and nothing has written to it since."""
        with suppress(OSError, ValueError):
            stamp, run_id = self._run_id_cache.read_text().split()
            if stamp == self._cache_stamp(record_sha256) and not self._configured_uri:
                return run_id
        return None

    def _cache_stamp(self, record_sha256: str) -> str:
        """Return a hash that changes with the record, with MLflow's settings, and with any write to the database."""
        file_states = []
        for path in (self._database, *self._workspace.state.glob("mlflow.db-*")):
            status = path.stat()
            file_states.append((status.st_mtime_ns, status.st_size))
        return hash_value([record_sha256, self._experiment_name, self._configured_uri, file_states])

    def _connect(self) -> "MlflowClient":
        import mlflow

        for logger in ("mlflow", "alembic"):
            logging.getLogger(logger).setLevel(logging.ERROR)
        if not self.exists:
            self._create()
        elif not self._configured_uri:
            mlflow_file.follow_move(self._database, self._artifacts)
            _forget_artifact_folders()

        uri = self._configured_uri or f"sqlite:///{self._database}"
        # MLflow finds a model's files through its global URIs, whatever the client's are. Setting those also exports
        # them as environment variables, where they would be mistaken for the user's.
        with _preserve_environment("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            mlflow.set_tracking_uri(uri)
            mlflow.set_registry_uri(uri)
        return mlflow.MlflowClient(tracking_uri=uri, registry_uri=uri)

    def _create(self) -> None:
        """Create the local database in a scratch folder first, as MLflow cannot open one whose set-up was cut short."""
        from mlflow import MlflowClient

        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self._workspace.state) as scratch:
            uri = f"sqlite:///{scratch}/mlflow.db"
            MlflowClient(tracking_uri=uri, registry_uri=uri).search_experiments(max_results=1)
            with self._workspace.lock("set-up of MLflow"):
                if not self._database.exists():
                    (Path(scratch) / "mlflow.db").rename(self._database)


@contextmanager
def _preserve_environment(*names: str) -> Iterator[None]:
    """Undo what the block does to these environment variables."""
    saved = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(saved)


def _forget_artifact_folders() -> None:
    """Clear MLflow's cache of each run's folder. It goes by run id, and a copy of a workspace has the same ids."""
    module = sys.modules.get("mlflow.tracking._tracking_service.utils")
    getattr(module, "_artifact_repos_cache", {}).clear()
