"""A checkpoint's id. Trials, episodes and approvals are bound to it, so every spelling here is frozen."""

from collections.abc import Mapping, Sequence

from simgate.policies.manifest import Manifest
from simgate.system.hashing import hash_value


def checkpoint_id(content_sha256: str, manifests: Sequence[Manifest]) -> str:
    """Hash its files together with the keys of its manifests that can change an action."""
    first = manifests[0]
    if first.kind == "imported":  # What was imported for it stays its own as more tasks come.
        return hash_value(first.sha256 or first.known_as)
    return hash_value([content_sha256, *map(meaning, manifests)])


def meaning(manifest: Manifest) -> dict[str, object]:
    """Return the keys that can change an action."""
    chunk = manifest.chunk
    return _stated(
        {
            "task": manifest.task,
            "kind": manifest.kind,
            "entry": manifest.entry,
            "observations": manifest.observations,
            "batched": manifest.batched,
            "server": _stated({"command": manifest.server.command}) if manifest.server else None,
            "request": manifest.request,
            "reply": manifest.reply,
            "prompt": manifest.prompt,
            "chunk": _stated(
                {
                    "run": chunk.run,
                    "delay_s": chunk.delay_s,
                    "meanwhile": None if chunk.meanwhile == "wait" else chunk.meanwhile,
                }
            ),
            "sha256": manifest.sha256,
        }
    )


def _stated(keys: Mapping[str, object]) -> dict[str, object]:
    """Leave out what is empty, so that a key which a later release adds changes no id until it is used."""
    return {key: value for key, value in keys.items() if value}
