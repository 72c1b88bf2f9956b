"""A checkpoint in MLflow: a version of its task's model, and a run for each dataset that it was trained on."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.evidence.cards import DatasetCard
from simgate.evidence.tracking import SHA256, MlflowTracking
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import markdown, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

TRAINED_ON = "simgate.trained_on."
"""How a version's tags begin that name a dataset. Each holds the run that ties them."""


class ModelVersions:
    def __init__(self, workspace: WorkspaceFolder, tracking: MlflowTracking, client: "MlflowClient") -> None:
        self._workspace, self._tracking, self._client = workspace, tracking, client
        self.experiment, self._known = tracking.experiment_id(client), dict[tuple[str, str], Any]()

    def of(self, checkpoint: Checkpoint, restore: Callable[[Path], object]) -> Any:
        """`restore` puts its files in a folder, where it has no version yet."""
        client, name = self._client, self._tracking.model_name(checkpoint.task)
        if (key := (name, checkpoint.sha256)) not in self._known:
            if self._tracking.model(client, checkpoint.task) is None:
                client.create_registered_model(name, description=f"The checkpoints of the task {checkpoint.task}.")
            found = client.search_model_versions(f"name = '{name}' and tags.`{SHA256}` = '{checkpoint.sha256}'")
            first = min(found, key=lambda one: int(one.version), default=None)
            self._known[key] = (
                client.get_model_version(name, first.version) if first else self._register(name, checkpoint, restore)
            )
        return self._known[key]

    def _register(self, name: str, checkpoint: Checkpoint, restore: Callable[[Path], object]) -> Any:
        client, tags = self._client, {"simgate.checkpoint": checkpoint.name, SHA256: checkpoint.sha256}
        with tempfile.TemporaryDirectory(dir=self._workspace.state) as folder:
            restore(Path(folder))
            logged = client.create_logged_model(
                self.experiment, name=checkpoint.name.replace(".", "_"), tags=tags, model_type=checkpoint.manifest.kind
            )
            client.log_model_artifacts(logged.model_id, folder)
        client.finalize_logged_model(logged.model_id, "READY")
        description = markdown(f"{checkpoint.name}. {checkpoint.manifest.description}"[:500])
        return client.create_model_version(
            name, logged.model_uri, tags=tags, description=description, model_id=logged.model_id
        )

    def tie(self, version: Any, dataset: str, card: DatasetCard) -> None:
        """The run's input is the dataset, and its output the model."""
        from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput

        client, tag = self._client, TRAINED_ON + dataset.replace("@", ".")
        if tag in client.get_model_version(version.name, version.version).tags:
            return
        scenarios = some([one.id for one in card.used], 40)
        tags = {
            "simgate.dataset": dataset,
            "simgate.scenarios": scenarios,
            "simgate.incidents": some([*card.incidents], 200),
        }
        title = f"{version.tags['simgate.checkpoint']}: trained on {dataset}"
        run = client.create_run(self.experiment, tags=tags, run_name=title).info.run_id
        source = {"path": card.source or f"datasets/{card.name}", "sha256": card.sha256}
        profile = json.dumps({"episodes": card.episodes, "frames": card.frames})
        data = Dataset(dataset, card.sha256[:32], "dvc", json.dumps(source), profile=profile)
        client.log_inputs(run, [DatasetInput(data, [InputTag("mlflow.data.context", "training")])])
        client.log_outputs(run, [LoggedModelOutput(str(version.source).removeprefix("models:/"), 0)])
        client.log_artifact(run, str(self._workspace.cards / f"{dataset}.json"))
        client.set_terminated(run)
        client.set_model_version_tag(version.name, version.version, tag, run)
