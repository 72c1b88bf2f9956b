"""Find the tasks, checkpoints and scenarios that imported rows belong to, and draft those that the workspace lacks."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.results.counts import ResultRow
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.content import MANIFEST
from simgate.scenarios.library import load_library
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.tasks.binding import ImportedBinding
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

_MOST_NEW_FILES = 2000
_TASK_TEMPLATE = """# Its episodes come from `simgate results import`.
{keys}# If its simulator measures no violations, say so, and each decision will:
# violation: none
"""


@dataclass(frozen=True)
class TargetCheckpoint:
    """The name and the hash that a checkpoint has in the workspace."""

    name: str
    sha256: str


@dataclass
class ImportTargets:
    """Where in the workspace the rows of one import go."""

    simulators: dict[str, str] = field(default_factory=dict)
    """The simulator of each task."""
    checkpoints: dict[tuple[str | None, str | None], TargetCheckpoint] = field(default_factory=dict)
    """The workspace's checkpoint for each name and hash that the rows give."""
    new_files: dict[Path, str] = field(default_factory=dict)
    """The text of each file that is still to be written."""

    def checkpoint_of(self, row: ResultRow) -> TargetCheckpoint:
        """Return the workspace's checkpoint for a row."""
        return self.checkpoints[row["checkpoint"], row["checkpoint_sha256"]]


@dataclass
class _ManifestDraft:
    content: dict[str, object]
    """All of the manifest's keys but its tasks."""
    tasks: set[str]


def find_targets(
    workspace: WorkspaceFolder,
    rows: Sequence[ResultRow],
    simulator: str | None,
    real_strata: Collection[tuple[str, str]],
) -> ImportTargets:
    """Return the rows' targets, and write nothing. `real_strata` are the (task, stratum) pairs with real trials."""
    targets = ImportTargets()
    for task in sorted({row["task"] for row in rows}):
        _add_task(targets, workspace, task, simulator)
    _add_checkpoints(targets, workspace, rows)
    _add_scenarios(targets, workspace, rows, real_strata)
    if len(targets.new_files) > _MOST_NEW_FILES:
        raise InputError(
            f"it would make {len(targets.new_files):,} tasks, checkpoints and scenarios. Is a column taken for another?"
        )
    return targets


def _add_task(targets: ImportTargets, workspace: WorkspaceFolder, name: str, simulator: str | None) -> None:
    if name in tasks_of(workspace):
        targets.simulators[name] = _simulator_of_existing_task(workspace, name, simulator)
        return
    if name != slug(name) or len(name) > 100:
        raise InputError(f"'{name[:100]}' cannot be the name of a task. Use up to 100 letters and digits.")
    content: dict[str, object] = {"kind": "imported"}
    if simulator:
        content["simulator"] = simulator
    targets.new_files[workspace.tasks / f"{name}.yaml"] = _TASK_TEMPLATE.format(keys=_as_yaml(content))
    targets.simulators[name] = simulator or ""


def _simulator_of_existing_task(workspace: WorkspaceFolder, name: str, simulator: str | None) -> str:
    task = tasks_of(workspace)[name]
    if not (isinstance(task, WorkspaceTask) and isinstance(task.binding, ImportedBinding)):
        raise InputError(f"simgate runs the task {name} itself. Import these under another name.")
    if simulator not in (None, task.binding.simulator):
        raise InputError(
            f"{task.path} names the simulator '{task.binding.simulator}'. To replace it with '{simulator}', "
            "change that file first. The older episodes then no longer count."
        )
    return task.binding.simulator


def _add_checkpoints(targets: ImportTargets, workspace: WorkspaceFolder, rows: Sequence[ResultRow]) -> None:
    """Match each checkpoint that the rows name. Draft a manifest for one that is new or that gains a task."""
    checkpoints = read_checkpoints(workspace)
    tasks_by_checkpoint = defaultdict(set)
    for row in rows:
        tasks_by_checkpoint[row["checkpoint"], row["checkpoint_sha256"]].add(row["task"])

    drafts: dict[str, _ManifestDraft] = {}
    for (name, sha256), tasks in tasks_by_checkpoint.items():
        existing = _find_checkpoint(name, sha256, checkpoints)
        if existing and tasks <= set(existing.tasks):
            targets.checkpoints[name, sha256] = TargetCheckpoint(existing.name, existing.sha256)
            continue
        if existing and existing.manifest.kind != "imported":
            unlisted_task = min(tasks - set(existing.tasks))
            raise InputError(f"{existing.name} does not do {unlisted_task}. List that under `tasks` in its manifest.")

        folder = existing.name if existing else _folder_name(name, sha256)
        # Two spellings of a name in one file are one checkpoint.
        folder = next((drafted for drafted in drafts if slug(drafted) == slug(folder)), folder)
        draft = _draft_manifest(existing, folder, sha256)
        first_draft = drafts.setdefault(folder, draft)
        if first_draft.content != draft.content:
            raise InputError(f"it gives {folder} two different hashes.")
        first_draft.tasks.update(tasks)
        workspace_sha256 = existing.sha256 if existing else hash_value(sha256 or folder)
        targets.checkpoints[name, sha256] = TargetCheckpoint(folder, workspace_sha256)

    for folder, draft in drafts.items():
        content = draft.content | {"tasks": sorted(draft.tasks)}
        targets.new_files[workspace.checkpoints / folder / MANIFEST] = _as_yaml(content)


def _find_checkpoint(name: str | None, sha256: str | None, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """Find a checkpoint by its hash, or else by its name."""
    if sha256:
        if not re.fullmatch(r"[0-9a-f]{64}", sha256):
            raise InputError(f"'{sha256[:80]}' is no SHA-256.")
        for checkpoint in checkpoints:
            if sha256 in (checkpoint.sha256, checkpoint.manifest.sha256):
                return checkpoint
    namesake = match_checkpoint(name, checkpoints)
    if namesake and sha256 is not None:
        raise InputError(f"{namesake.name} is in the workspace with another hash. Give this checkpoint another name.")
    return namesake


def _folder_name(name: str | None, sha256: str) -> str:
    """Name a new checkpoint as the rows do if that is valid, or else by its name's slug or the start of its hash."""
    if name and _valid_name(name) == name:
        return name
    return _valid_name(slug(name or sha256[:12]))


def _draft_manifest(existing: Checkpoint | None, folder: str, sha256: str | None) -> _ManifestDraft:
    if existing:
        content = existing.manifest.model_dump(mode="json", exclude={"task"}, exclude_defaults=True)
        return _ManifestDraft(content, set(existing.tasks))
    if sha256:
        return _ManifestDraft({"kind": "imported", "sha256": sha256}, set())
    return _ManifestDraft({"kind": "imported", "known_as": folder}, set())


def _add_scenarios(
    targets: ImportTargets,
    workspace: WorkspaceFolder,
    rows: Sequence[ResultRow],
    real_strata: Collection[tuple[str, str]],
) -> None:
    """Draft a scenario for each simulated condition that has none."""
    library = load_library(workspace)
    used_ids = {scenario.id for scenario in library}
    covered = {(scenario.task, scenario.condition) for scenario in library}
    simulated = {(row["task"], row["stratum"]) for row in rows if row["origin"] != "real"}
    for task, condition in sorted(simulated - covered):
        scenario_id = _valid_name(f"{task}-{condition}")
        if scenario_id in used_ids or (workspace.scenarios / f"{scenario_id}.yaml").exists():
            scenario_id += "-" + hash_value([task, condition])[:6]
        used_ids.add(scenario_id)
        content: dict[str, object] = {"id": scenario_id, "task": task, "condition": condition}
        if condition == "nominal" or (task, condition) in real_strata:
            content["mirrors"] = condition
        targets.new_files[workspace.scenarios / f"{scenario_id}.yaml"] = _as_yaml(content)


def _valid_name(name: str) -> str:
    """Make a name valid for a file. A name that has to change ends in a short hash, so that two stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")
    if plain == name and len(plain) <= 90:
        return name
    return f"{plain[:80]}-{hash_value(name)[:6]}".lstrip("-")


def _as_yaml(content: dict[str, object]) -> str:
    return documents.dump({"format": 1} | content, inline=False)
