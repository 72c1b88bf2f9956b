"""The keys under which episodes are stored. Records, trajectories and datasets hold them, so every spelling is frozen.

A key depends on simgate only through the declared versions. An upgrade that raises none repeats no episode.
"""

from collections.abc import Collection

from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.behaviour import FAULT
from simgate.rollout.runtime import Runtime
from simgate.system.hashing import hash_value
from simgate.workspace.versions import raised

# The first release hashed its version and its source into each key. Those two values now stand for "version 1 of
# everything", so that what it stored is still found.
_FIRST_RELEASE = {"simgate": "0.1.0"}
_FIRST_SOURCE = "2782e215e8f85c8fcd1d63dc5d27343db9d5e00873e6e4a44efa0c6b777c21e7"


def context_key(runtime: Runtime, checkpoint: Checkpoint) -> str:
    """Hash all that a checkpoint's episodes on one task share. It names their folder in the store."""
    opengl = runtime.opengl if runtime.shows_images_to(checkpoint) else ""
    machine = [runtime.engine, runtime.device, runtime.versions | _FIRST_RELEASE, _FIRST_SOURCE, opengl]
    parts = [*machine, runtime.rules.stored(), checkpoint.task, runtime.task_sha256, checkpoint.sha256]
    shared = {part: number for part, number in raised(runtime.behaviour).items() if not part.startswith(FAULT)}
    loader = runtime.plugins.get(f"policy_kind/{checkpoint.manifest.kind}")
    parts += [loader] if loader else []
    return hash_value([*parts, shared] if shared else parts)[:32]


def episode_key(runtime: Runtime, context: str, draw: Draw) -> str:
    """A fault's new version, or new code in its plug-in, changes only the keys of the episodes that have it."""
    parts = [context, draw.seed, draw.faults_json, draw.time_limit_s, draw.variant]
    faults = raised({fault.name: runtime.behaviour.get(FAULT + fault.name, 1) for fault in draw.faults})
    parts += filter(None, (runtime.plugins.get(FAULT + fault.name) for fault in draw.faults))
    return hash_value([*parts, faults] if faults else parts)[:32]


def dataset_spelling(runtime: Runtime, faults: Collection[str]) -> dict[str, object]:
    """Return what a dataset's key hashes of the runtime that made it. The empty keys are the first release's.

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
    spelling: dict[str, object] = {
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
    for part, number in raised(runtime.behaviour).items():
        if not part.startswith(FAULT) or part.removeprefix(FAULT) in faults:
            spelling[part] = number
    return spelling | ({"plugins": runtime.plugins} if runtime.plugins else {})
