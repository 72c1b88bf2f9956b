"""MLflow, the index that people browse. A task is a registered model, and each checkpoint is a version of it."""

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

from simgate.errors import InputError, SimgateError, describe
from simgate.evidence import mlflow_file
from simgate.policies.content import MANIFEST
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

RECORD, RECORD_NAME, SHA256 = "simgate.record", "simgate.record_name", "simgate.sha256"
"""Tags of a run, and of a model's version."""
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # Its own 7 retries wait for minutes on a server that is down.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
}


class DamagedIndex(SimgateError):
    """The workspace's own database of MLflow cannot be used."""


@dataclass(frozen=True)
class RegisteredCheckpoint:
    name: str
    sha256: str | None


@contextmanager
def _environment_kept(*names: str) -> Iterator[None]:
    """MLflow exports the addresses that it is given, where they would pass for the user's."""
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


def _forget_artifact_folders() -> None:
    """MLflow remembers each run's folder by the run's id, and a copy of a workspace has the same ids."""
    module = sys.modules.get("mlflow.tracking._tracking_service.utils")
    getattr(module, "_artifact_repos_cache", {}).clear()


class MlflowTracking:
    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace, self._experiment = workspace, workspace.settings.mlflow.experiment
        self._given = workspace.settings.mlflow.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._database = workspace.state / "mlflow.db"
        self._artifacts = workspace.state / "mlflow"

    def model_name(self, task: str) -> str:
        return re.sub(r"[^\w.-]+", "-", f"{self._experiment}-{task}").strip("-")

    @property
    def exists(self) -> bool:
        """A new clone lacks the default one."""
        return bool(self._given) or self._database.exists()

    def note_run(self, record: str, run: str) -> None:
        """So that a run with nothing new need not import MLflow."""
        with suppress(OSError):
            self._database.with_suffix(".noted").write_text(f"{self._stamp(record)} {run}")

    def noted_run(self, record: str) -> str | None:
        """That of the newest record, while nothing has written to the workspace's own database."""
        with suppress(OSError, ValueError):
            stamp, run = self._database.with_suffix(".noted").read_text().split()
            return run if stamp == self._stamp(record) and not self._given else None
        return None

    def _stamp(self, record: str) -> str:
        files = (path.stat() for path in (self._database, *self._workspace.state.glob("mlflow.db-*")))
        return hash_value([record, self._experiment, self._given, [(one.st_mtime_ns, one.st_size) for one in files]])

    def production(self, task: str) -> RegisteredCheckpoint | None:
        if not self.exists:
            return None
        if not self._given and mlflow_file.lacks_alias(self._database, self.model_name(task), "production"):
            return None
        with self.client() as client:
            model = self.model(client, task)
            if model is None or "production" not in model.aliases:
                return None
            version = client.get_model_version(model.name, model.aliases["production"])
            return RegisteredCheckpoint(f"version {version.version} of {model.name}", version.tags.get(SHA256))

    def reach(self) -> None:
        with self.client() as client:
            client.search_experiments(max_results=1)

    def download(self, address: str, folder: Path) -> Path:
        """The files of a `models:/` address."""
        with self.client():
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

    def differing(self, address: str, files: Mapping[str, str], extra: bool = True) -> list[str]:
        """The `files` that MLflow does not have there with that hash. With `extra`, it may have more files."""
        from mlflow.artifacts import download_artifacts
        from mlflow.exceptions import MlflowException

        with tempfile.TemporaryDirectory(dir=self._workspace.state) as scratch:
            try:
                folder = Path(download_artifacts(artifact_uri=address, dst_path=scratch))
            except (MlflowException, OSError):
                return sorted(files)
            found = {path.relative_to(folder).as_posix(): hash_file(path) for path in files_in(folder)}
        more = () if extra else found.keys() - {*files, "registered_model_meta", MANIFEST}
        return sorted([*(name for name, sha256 in files.items() if found.get(name) != sha256), *more])

    @contextmanager
    def client(self) -> Iterator["MlflowClient"]:
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                import mlflow

                for logger in ("mlflow", "alembic"):
                    logging.getLogger(logger).setLevel(logging.ERROR)
                if not self.exists:
                    self._create()
                elif not self._given:
                    mlflow_file.follow_move(self._database, self._artifacts)
                    _forget_artifact_folders()
                uri = self._given or f"sqlite:///{self._database}"
                with _environment_kept("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
                    mlflow.set_tracking_uri(uri)  # A model's files are found through it, whatever the client's is.
                    mlflow.set_registry_uri(uri)
                yield mlflow.MlflowClient(uri, uri)
        except SimgateError:
            raise
        except Exception as error:
            if not self._given and mlflow_file.is_damaged(self._database, error):
                raise DamagedIndex(
                    f"MLflow's database {self._database} is damaged. It is only an index of the ledger: delete it, "
                    "and run `simgate audit sync` to build it again."
                ) from error
            raise SimgateError(f"MLflow failed: {re.sub(r'://[^/@ ]*@', '://', describe(error))}") from error

    def _create(self) -> None:
        """Under another name, since MLflow cannot open a database whose set-up was cut short."""
        from mlflow import MlflowClient

        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self._workspace.state) as folder:
            MlflowClient(*[f"sqlite:///{folder}/mlflow.db"] * 2).search_experiments(max_results=1)
            with self._workspace.lock("set-up of MLflow"):
                if not self._database.exists():
                    (Path(folder) / "mlflow.db").rename(self._database)

    def find_experiment(self, client: "MlflowClient") -> Any:
        return client.get_experiment_by_name(self._experiment)

    def experiment_id(self, client: "MlflowClient") -> str:
        if found := self.find_experiment(client):
            return str(found.experiment_id)
        local = not (self._given or "").startswith(("http", "databricks"))
        return client.create_experiment(self._experiment, self._artifacts.as_uri() if local else None)

    def model(self, client: "MlflowClient", task: str) -> Any:
        found = client.search_registered_models(f"name = '{self.model_name(task)}'")
        return client.get_registered_model(found[0].name) if found else None

    def runs(self, client: "MlflowClient", record: str | None = None) -> Iterator[Any]:
        """Those that stand for records, or for that one. Deleted ones too."""
        from mlflow.entities import ViewType

        experiment, token = self.find_experiment(client), None
        query = f"tags.`{RECORD}` " + (f"= '{record}'" if record else "LIKE '%'")
        while experiment:
            page = client.search_runs(
                [experiment.experiment_id], query, ViewType.ALL, max_results=200, page_token=token
            )
            yield from page
            if not (token := page.token):
                return
