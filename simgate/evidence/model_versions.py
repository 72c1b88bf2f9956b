"""Register checkpoints in MLflow: a version of the task's model, and a run for each dataset it was trained on."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.evidence.cards import DatasetCard
from simgate.evidence.tracking import SHA256_TAG, MlflowTracking
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import escape_markdown, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

_TRAINED_ON_TAG_PREFIX = "simgate.trained_on."
"""A version has one such tag for each dataset. Its value is the id of the run that links the two."""
_MAX_DESCRIPTION_CHARACTERS = 500
_MAX_SCENARIOS_IN_TAG = 40
_MAX_INCIDENTS_IN_TAG = 200
_DIGEST_CHARACTERS = 32
"""MLflow's digest of a dataset is too short for a whole SHA-256."""


def logged_model_id(version: Any) -> str:
    """Return the id of the logged model that has a model version's files."""
    return str(version.source).removeprefix("models:/")


class ModelVersions:
    """Finds and creates the MLflow model versions of checkpoints, which are identified by their hashes."""

    def __init__(self, workspace: WorkspaceFolder, tracking: MlflowTracking, client: "MlflowClient") -> None:
        self._workspace = workspace
        self._tracking = tracking
        self._client = client
        self.experiment_id = tracking.experiment_id(client)
        self._cache: dict[tuple[str, str], Any] = {}
        self._logged_models: dict[str, Any] = {}
        """By the checkpoint's hash."""
        self._training_runs: dict[tuple[str, str], str] = {}
        """The id of the run that links a logged model to a dataset, by their ids."""

    def get_or_register(self, checkpoint: Checkpoint, restore: Callable[[Path], object]) -> Any:
        """Return a checkpoint's model version, and register one if it has none.

        `restore` must put the checkpoint's files in the folder that it is given. It is called only for a new version.
        """
        model_name = self._tracking.model_name(checkpoint.task)
        key = (model_name, checkpoint.sha256)
        if key not in self._cache:
            if self._tracking.find_model(self._client, checkpoint.task) is None:
                description = f"The checkpoints of the task {checkpoint.task}."
                self._client.create_registered_model(model_name, description=description)
            version = self._find_oldest(model_name, checkpoint.sha256)
            if version is None:
                version = self._register(model_name, checkpoint, restore)
            self._cache[key] = version
        return self._cache[key]

    def link_dataset(self, version: Any, dataset_id: str, card: DatasetCard) -> None:
        """Record, once, that a version was trained on a dataset, as a run from the dataset to the model."""
        client = self._client
        version_tag = _TRAINED_ON_TAG_PREFIX + dataset_id.replace("@", ".")
        if version_tag in client.get_model_version(version.name, version.version).tags:
            return
        key = (logged_model_id(version), dataset_id)
        if key not in self._training_runs:
            self._training_runs[key] = self._add_training_run(version, dataset_id, card)
        client.set_model_version_tag(version.name, version.version, version_tag, self._training_runs[key])

    def _add_training_run(self, version: Any, dataset_id: str, card: DatasetCard) -> str:
        from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput

        client = self._client
        tags = {
            "simgate.dataset": dataset_id,
            "simgate.scenarios": short_list(
                [scenario.id for scenario in card.contributing_scenarios], _MAX_SCENARIOS_IN_TAG
            ),
            "simgate.incidents": short_list(list(card.incidents), _MAX_INCIDENTS_IN_TAG),
        }
        checkpoint_name = version.tags["simgate.checkpoint"]
        run = client.create_run(self.experiment_id, tags=tags, run_name=f"{checkpoint_name}: trained on {dataset_id}")
        run_id: str = run.info.run_id

        dataset = Dataset(
            name=dataset_id,
            digest=card.sha256[:_DIGEST_CHARACTERS],
            source_type="dvc",
            source=json.dumps({"path": card.source or f"datasets/{card.name}", "sha256": card.sha256}),
            profile=json.dumps({"episodes": card.episodes, "frames": card.frames}),
        )
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
        client.log_outputs(run_id, [LoggedModelOutput(logged_model_id(version), step=0)])
        client.log_artifact(run_id, str(self._workspace.cards / f"{dataset_id}.json"))
        client.set_terminated(run_id)
        return run_id

    def _find_oldest(self, model_name: str, sha256: str) -> Any:
        """Return the model's first version with this checkpoint hash, or None."""
        matches = self._client.search_model_versions(f"name = '{model_name}' and tags.`{SHA256_TAG}` = '{sha256}'")
        oldest = min(matches, key=lambda version: int(version.version), default=None)
        if oldest is None:
            return None
        return self._client.get_model_version(model_name, oldest.version)

    def _logged_model(self, checkpoint: Checkpoint, tags: dict[str, str], restore: Callable[[Path], object]) -> Any:
        """Upload a checkpoint's files, once for all of its tasks."""
        if checkpoint.sha256 in self._logged_models:
            return self._logged_models[checkpoint.sha256]
        client = self._client
        with tempfile.TemporaryDirectory(dir=self._workspace.state) as folder:
            restore(Path(folder))
            logged_model = client.create_logged_model(
                self.experiment_id,
                name=checkpoint.name.replace(".", "_"),
                tags=tags,
                model_type=checkpoint.manifest.kind,
            )
            client.log_model_artifacts(logged_model.model_id, folder)
        client.finalize_logged_model(logged_model.model_id, "READY")
        self._logged_models[checkpoint.sha256] = logged_model
        return logged_model

    def _register(self, model_name: str, checkpoint: Checkpoint, restore: Callable[[Path], object]) -> Any:
        client = self._client
        tags = {"simgate.checkpoint": checkpoint.name, SHA256_TAG: checkpoint.sha256}
        logged_model = self._logged_model(checkpoint, tags, restore)
        description = f"{checkpoint.name}. {checkpoint.manifest.description}"
        return client.create_model_version(
            model_name,
            logged_model.model_uri,
            tags=tags,
            description=escape_markdown(description[:_MAX_DESCRIPTION_CHARACTERS]),
            model_id=logged_model.model_id,
        )
