"""Make a checkpoint's manifest from the options of `simgate checkpoints add`, and from what its files say."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simgate.commands.options import split_commas
from simgate.errors import InputError
from simgate.policies.kinds import Lerobot
from simgate.policies.lerobot.features import find_feature_mismatches, match_features
from simgate.policies.lerobot.pretrained import STATE, TASK, read_pretrained, read_training_data
from simgate.policies.manifest import Manifest
from simgate.tasks.registry import tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import explain
from simgate.workspace.folder import WorkspaceFolder

Keys = dict[str, Any]
"""Some keys of a manifest."""

_KIND_BY_SUFFIX = {".py": "python", ".pt": "torchscript", ".pth": "torchscript", ".jit": "torchscript"}


def manifest_from_options(workspace: WorkspaceFolder, path: Path, options: Keys) -> Manifest:
    """Return the manifest of the policy at `path`. `options` are those that were given, by the manifest's keys."""
    registry = tasks_of(workspace)
    if "task" not in options:
        raise InputError(f"Say which task it does, with --task. Choose from: {', '.join(registry)}.")
    tasks = registry.select(split_commas(options["task"]))
    registry.open_all(tasks)
    find_keys = _lerobot_keys if options.get("kind") == Lerobot.name else _entry_keys
    keys_by_task = {task: find_keys(path, options, registry[task].spec) for task in tasks}

    fields = keys_by_task[tasks[0]].copy()
    if tasks != [options["task"]]:
        del fields["task"]
        fields["tasks"] = {
            task: {key: value for key, value in keys.items() if key != "task" and value != fields[key]} or None
            for task, keys in keys_by_task.items()
        }
    try:
        return Manifest.model_validate(fields)
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        keys = keys[2:] if keys[0] == "tasks" else keys
        flag_keys = keys[:2] if keys[0] == "action" else keys[:1]  # `action.mode` is --action-mode.
        flag = "-".join(map(str, flag_keys)).replace("_", "-")
        raise InputError(f"--{flag}: {message}") from invalid


def _entry_keys(path: Path, options: Keys, task: TaskSpec) -> Keys:
    """Return the keys, for one task, of a policy that is one file. By default it takes all the task's vectors."""
    entry = _find_entry(path, options.get("entry"))
    entry_file = Path(entry.partition(":")[0])
    kind = options.get("kind") or _KIND_BY_SUFFIX.get(entry_file.suffix, "onnx")
    if "observations" not in options and kind != "python" and not task.ordered:
        offered = [f"{name} ({width})" for name, width in task.observations.items()]
        offered += [f"{name} (an image)" for name in task.images]
        raise InputError(
            f"Say what the policy takes as input, in order, with --observations. The task offers: {', '.join(offered)}."
        )
    return {"observations": list(task.observations or task.images), **options, "kind": kind, "entry": entry}


def _find_entry(path: Path, entry: str | None) -> str:
    """Return the manifest's `entry`: the policy's file, and for Python the name within it."""
    if not entry and path.is_dir():
        models = list(path.rglob("*.onnx"))
        if len(models) != 1:
            raise InputError("Say which file in the folder is the policy, with --entry.")
        entry = models[0].relative_to(path).as_posix()
    entry = entry or path.name
    if path.suffix == ".py" and ".py" not in entry:
        return f"{path.name}:{entry}"
    return entry


def _lerobot_keys(path: Path, options: Keys, task: TaskSpec) -> Keys:
    """Return a LeRobot policy's keys for one task. Its `features` are matched by name, except for those given."""
    if "observations" in options:
        raise InputError(f"--observations: a LeRobot policy has named inputs. Write --features {STATE}=NAME+NAME.")
    policy = read_pretrained(path)
    data = read_training_data(path)
    features = match_features(policy, task, data) | options.get("features", {})
    if not features.keys() - {TASK}:  # The manifest would be refused before its mismatches could be named.
        mismatches = find_feature_mismatches(policy, features, task)
        raise InputError("\n".join([f"{path} does not fit the task {task.name}.", *mismatches]))
    return {"control_hz": data.fps, **options, "features": features}
