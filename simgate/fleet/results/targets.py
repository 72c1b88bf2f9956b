"""The tasks, checkpoints and scenarios that imported rows belong to. Those that the workspace lacks are written."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.results.reading import Row
from simgate.policies.checkpoints import read_checkpoints
from simgate.policies.content import MANIFEST
from simgate.scenarios.library import load_library
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.tasks.binding import ImportedBinding
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

MOST_NEW = 2000
_TASK = """# Its episodes come from `simgate results import`.
{keys}# If its simulator measures no violations, say so, and each decision will:
# violation: none
"""


@dataclass
class ImportTargets:
    simulators: dict[str, str] = field(default_factory=dict)
    """By task."""
    checkpoints: dict[tuple[str | None, str | None], tuple[str, str]] = field(default_factory=dict)
    """By the name and the hash that rows give: the workspace's."""
    files: dict[Path, str] = field(default_factory=dict)
    """What is still to be written."""


def find_places(
    workspace: WorkspaceFolder, rows: Sequence[Row], simulator: str | None, tried: Collection[tuple[str, str]]
) -> ImportTargets:
    """`tried` are the tasks and strata that have real trials."""
    places = ImportTargets()
    _tasks(workspace, sorted({row["task"] for row in rows}), simulator, places)
    _checkpoints(workspace, rows, places)
    library = load_library(workspace)
    have, ids = {(one.task, one.condition) for one in library}, {one.id for one in library}
    for task, condition in sorted({(row["task"], row["stratum"]) for row in rows if row["origin"] != "real"} - have):
        name = _valid(f"{task}-{condition}")
        name += (
            f"-{hash_value([task, condition])[:6]}"
            if name in ids or (workspace.scenarios / f"{name}.yaml").exists()
            else ""
        )
        ids.add(name)
        mirrors = {"mirrors": condition} if condition == "nominal" or (task, condition) in tried else {}
        places.files[workspace.scenarios / f"{name}.yaml"] = _lines(
            {"id": name, "task": task, "condition": condition, **mirrors}
        )
    if len(places.files) > MOST_NEW:
        raise InputError(
            f"it would make {len(places.files):,} tasks, checkpoints and scenarios. Is a column taken for another?"
        )
    return places


def _lines(keys: dict[str, object]) -> str:
    return documents.dump({"format": 1} | keys, inline=False)


def _valid(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")
    return plain if plain == name and len(plain) <= 90 else f"{plain[:80]}-{hash_value(name)[:6]}".lstrip("-")


def _tasks(workspace: WorkspaceFolder, names: Sequence[str], simulator: str | None, places: ImportTargets) -> None:
    for name in names:
        if name not in tasks_of(workspace):
            if name != slug(name) or len(name) > 100:
                raise InputError(f"'{name[:100]}' cannot be the name of a task. Use up to 100 letters and digits.")
            keys = _lines({"kind": "imported"} | ({"simulator": simulator} if simulator else {}))
            places.files[workspace.tasks / f"{name}.yaml"], places.simulators[name] = (
                _TASK.format(keys=keys),
                simulator or "",
            )
        elif not (
            isinstance(task := tasks_of(workspace)[name], WorkspaceTask) and isinstance(task.binding, ImportedBinding)
        ):
            raise InputError(f"simgate runs the task {name} itself. Import these under another name.")
        elif simulator not in (None, task.binding.simulator):
            raise InputError(
                f"{task.path} names the simulator '{task.binding.simulator}'. To replace it with '{simulator}', "
                "change that file first. The older episodes then no longer count."
            )
        else:
            places.simulators[name] = task.binding.simulator


def _checkpoints(workspace: WorkspaceFolder, rows: Sequence[Row], places: ImportTargets) -> None:
    known, tasks = read_checkpoints(workspace), defaultdict(set)
    for row in rows:
        tasks[row["checkpoint"], row["checkpoint_sha256"]].add(row["task"])
    wanted: dict[str, tuple[dict[str, object], set[str]]] = {}
    for (name, sha256), doing in tasks.items():
        if sha256 and not re.fullmatch(r"[0-9a-f]{64}", sha256):
            raise InputError(f"'{sha256[:80]}' is no SHA-256.")
        by_hash = (one for one in known if sha256 and sha256 in (one.sha256, one.manifest.sha256))
        found = next(by_hash, None) or match_checkpoint(name, known)
        if found and sha256 not in (None, found.sha256, found.manifest.sha256):
            raise InputError(f"{found.name} is in the workspace with another hash. Give this checkpoint another name.")
        if found and doing <= set(found.tasks):
            places.checkpoints[name, sha256] = found.name, found.sha256
            continue
        if found and found.manifest.kind != "imported":
            raise InputError(
                f"{found.name} does not do {min(doing - set(found.tasks))}. List that under `tasks` in its manifest."
            )
        label = found.name if found else _valid(name if name and _valid(name) == name else slug(name or sha256[:12]))
        label = next((other for other in wanted if slug(other) == slug(label)), label)
        keys = {"kind": "imported"} | ({"sha256": sha256} if sha256 else {"known_as": label})
        keys = found.manifest.model_dump(mode="json", exclude={"task"}, exclude_defaults=True) if found else keys
        if wanted.setdefault(label, (dict(keys), set(found.tasks if found else ())))[0] != keys:
            raise InputError(f"{label} has two hashes in it.")
        wanted[label][1].update(doing)
        places.checkpoints[name, sha256] = label, found.sha256 if found else hash_value(sha256 or label)
    for label, (manifest, doing) in wanted.items():
        places.files[workspace.checkpoints / label / MANIFEST] = _lines(manifest | {"tasks": sorted(doing)})
