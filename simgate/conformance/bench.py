"""Write the bench into a workspace of its own, as any kind of task, with the checkpoints that drive it."""

import importlib.util
import shutil
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from simgate.arrays import INSTRUCTION
from simgate.conformance.bench_parts import INSTRUCTION_TEXT
from simgate.policies.checkpoints import Checkpoint, read_checkpoint
from simgate.policies.content import MANIFEST
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import TASK_FILE
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

BENCH = "bench"
"""The bench's name as a task."""

_FILES = Path(__file__).with_name("bench-files")


class LocalWorkspace(WorkspaceFolder):
    """A workspace whose episodes run on this machine, even where a Ray cluster is set."""

    @property
    def cluster(self) -> None:
        return None


def write_bench(root: Path, kind: str, name: str = BENCH, **keys: object) -> None:
    """Write the bench as a task of this kind. `keys` override those of its task.yaml, and None leaves one out."""
    folder = root / "tasks" / name
    folder.mkdir(parents=True, exist_ok=True)
    for path in [*_FILES.glob("bench*.*"), *_isaac_lab_files().glob("bench*.*")]:
        shutil.copyfile(path, folder / path.name)
    binding = YAML(typ="safe").load(_FILES / f"{kind}.yaml") | {INSTRUCTION: INSTRUCTION_TEXT} | keys
    stated = {key: value for key, value in binding.items() if value is not None}
    (folder / TASK_FILE).write_text(documents.dump(stated), encoding="utf-8")


def _isaac_lab_files() -> Path:
    """Return the folder of the bench's files that import Isaac Lab, without importing the package that has them."""
    package = importlib.util.find_spec("simgate.isaac_tasks")
    assert package and package.origin
    return Path(package.origin).with_name(_FILES.name)


def bench_workspace(root: Path, kind: str, python: str | None, **keys: object) -> WorkspaceFolder:
    """Make a workspace that has only the bench. Its one worker runs in `python`, and builds each scene in turn."""
    write_bench(root, kind, BENCH, **keys)
    rollout = {"python": python, "workers": 1, "scenes": 1, "retries": 0}
    (root / "params.yaml").write_text(documents.dump({"format": 1, "rollout": rollout}), encoding="utf-8")
    return LocalWorkspace(root)


def bench_checkpoint(workspace: WorkspaceFolder, images: Sequence[str] = ()) -> Checkpoint:
    """Write the checkpoint that turns the bench's arm. If it takes `images`, they are drawn, though it ignores them."""
    folder = workspace.checkpoints / ("looking" if images else "turning")
    code = (_FILES / "bench_policy.py").read_text(encoding="utf-8")
    return _write_checkpoint(workspace, folder, BENCH, code, ["angle", *images, INSTRUCTION])


def resting_checkpoint(workspace: WorkspaceFolder, task: str, parent_folder: Path) -> Checkpoint:
    """Write a checkpoint that only ever sends a task's resting action."""
    spec = tasks_of(workspace)[task].spec
    observation = next(iter([*spec.observations, *spec.images]))
    rest = [float(value) for value in spec.actions.rest]
    code = f"def act(observations):\n    return [{rest}] * len(observations[{observation!r}])\n"
    return _write_checkpoint(workspace, parent_folder / f"resting-{task}", task, code, [observation])


def _write_checkpoint(
    workspace: WorkspaceFolder, folder: Path, task: str, code: str, observations: list[str]
) -> Checkpoint:
    manifest = {"task": task, "kind": "python", "entry": "policy.py:act", "batched": True, "observations": observations}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "policy.py").write_text(code, encoding="utf-8")
    (folder / MANIFEST).write_text(documents.dump(manifest), encoding="utf-8")
    return read_checkpoint(folder, workspace)
