"""A checkpoint's id. Trials, episodes and approvals are bound to it, so every key and value hashed here is frozen."""

from collections.abc import Mapping, Sequence

from simgate.policies.manifest import Manifest
from simgate.system.hashing import hash_value


def checkpoint_id(content_sha256: str, manifests: Sequence[Manifest]) -> str:
    """Hash a checkpoint's files together with the keys of its manifests that can change an action."""
    first = manifests[0]
    if first.kind == "imported":  # Its id leaves out the tasks, so that adding a task orphans no imported result.
        return hash_value(first.sha256 or first.known_as)
    return hash_value([content_sha256, *map(keys_that_affect_actions, manifests)])


def keys_that_affect_actions(manifest: Manifest) -> dict[str, object]:
    """Return the manifest's keys that can change an action, with their values."""
    server = _without_empty({"command": manifest.server.command}) if manifest.server else None
    chunk = _without_empty(
        {
            "run": manifest.chunk.run,
            "delay_s": manifest.chunk.delay_s,
            "meanwhile": None if manifest.chunk.meanwhile == "wait" else manifest.chunk.meanwhile,
        }
    )
    return _without_empty(
        {
            "task": manifest.task,
            "kind": manifest.kind,
            "entry": manifest.entry,
            "observations": manifest.observations,
            "features": manifest.features,
            "batched": manifest.batched,
            "server": server,
            "request": manifest.request,
            "reply": manifest.reply,
            "prompt": manifest.prompt,
            "chunk": chunk,
            "sha256": manifest.sha256,
        }
    )


def _without_empty(keys: Mapping[str, object]) -> dict[str, object]:
    """Leave out what is empty, so that a key which a later release adds changes no id until it is used."""
    return {key: value for key, value in keys.items() if value}
