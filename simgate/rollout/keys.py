"""The keys under which episodes are stored. Records, trajectories and datasets contain them.

So all that is hashed here is frozen, down to its spelling and its order. A part that was added after the first release
is hashed only where it applies, which leaves every other key as it was.

A key depends on simgate only through the declared versions. An upgrade that raises none of them repeats no episode.
"""

from collections.abc import Collection

from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.behaviour import FAULT_PREFIX
from simgate.rollout.runtime import Runtime
from simgate.system.hashing import hash_value
from simgate.workspace.versions import raised_versions

# The first release hashed its version and its source into each key. Those two values mean "version 1 of
# everything", so that what it stored is still found.
_FIRST_RELEASE = {"simgate": "0.1.0"}
_FIRST_SOURCE = "2782e215e8f85c8fcd1d63dc5d27343db9d5e00873e6e4a44efa0c6b777c21e7"

_KEY_LENGTH = 32


def context_key(runtime: Runtime, checkpoint: Checkpoint) -> str:
    """Hash all that a checkpoint's episodes on one task share. This context names their folder in the store."""
    opengl = runtime.opengl if runtime.shows_images_to(checkpoint) else ""
    parts: list[object] = [
        runtime.engine,
        runtime.device,
        runtime.versions | _FIRST_RELEASE,
        _FIRST_SOURCE,
        opengl,
        runtime.cell_rules.stored(),
        checkpoint.task,
        runtime.task_sha256,
        checkpoint.sha256,
    ]
    policy_plugin_hash = runtime.plugins.get(f"policy_kind/{checkpoint.manifest.kind}")
    if policy_plugin_hash:
        parts.append(policy_plugin_hash)
    if checkpoint.sha256 in runtime.served:
        parts.append(runtime.served[checkpoint.sha256].id)
    versions = {
        part: number for part, number in raised_versions(runtime.behaviour).items() if not part.startswith(FAULT_PREFIX)
    }
    if versions:
        parts.append(versions)
    return hash_value(parts)[:_KEY_LENGTH]


def episode_key(runtime: Runtime, context: str, draw: Draw) -> str:
    """Hash all that decides one episode.

    Faults count here and not in the context, so that a fault's new version, or new code in its plug-in, changes only
    the keys of the episodes that have it.
    """
    parts: list[object] = [context, draw.seed, draw.faults_json, draw.time_limit_s, draw.variant]
    for fault in draw.faults:
        plugin_hash = runtime.plugins.get(FAULT_PREFIX + fault.name)
        if plugin_hash:
            parts.append(plugin_hash)
    versions = raised_versions(
        {fault.name: runtime.behaviour.get(FAULT_PREFIX + fault.name, 1) for fault in draw.faults}
    )
    if versions:
        parts.append(versions)
    return hash_value(parts)[:_KEY_LENGTH]


def dataset_key_parts(runtime: Runtime, faults: Collection[str]) -> dict[str, object]:
    """Return what a dataset's key hashes of the runtime that made it. The empty entries are the first release's.

    `faults` are those of the dataset's scenarios. A new version of any other fault leaves the key as it is.
    """
    layer = runtime.cell.safety_layer
    cell = {
        "near_m": runtime.cell.near_m,
        "near_miss_m": runtime.cell.near_miss_m,
        "keep_out": {name: {**zone.axes, "task": zone.task} for name, zone in runtime.cell.keep_out.items()},
        "safety_layer": {
            "enabled": layer.enabled,
            "speed_limit_m_s": layer.speed_limit_m_s,
            "force_limit_n": layer.force_limit_n,
            "stale_s": layer.stale_s,
            "distance_m": layer.distance_m,
        },
    }
    parts: dict[str, object] = {
        "engine": runtime.engine,
        "device": runtime.device,
        "repeats": runtime.repeats,
        "versions": runtime.versions | _FIRST_RELEASE,
        "code_sha256": _FIRST_SOURCE,
        "task_sha256": runtime.task_sha256,
        "cell": cell,
        "opengl": runtime.opengl,
        "variants": runtime.variants,
        "notes": [],
        "unwatched": [],
        "other": None,
    }
    for part, number in raised_versions(runtime.behaviour).items():
        if not part.startswith(FAULT_PREFIX) or part.removeprefix(FAULT_PREFIX) in faults:
            parts[part] = number
    if runtime.plugins:
        parts["plugins"] = runtime.plugins
    return parts
