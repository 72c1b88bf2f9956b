"""A checkpoint's id covers all that can change its actions."""

from simgate.policies.identity import checkpoint_id
from simgate.policies.manifest import Manifest, ManifestChunk, ManifestServer
from tests.support.workspaces import TASK

LABELS = {
    Manifest: {"format", "tasks", "description", "source", "trained_on", "reordered", "units", "action", "control_hz"},
    ManifestServer: {
        "address",
        "replicas",
        "ray_resources",
        "in_flight",
        "batch",
        "timeout_s",
        "start_timeout_s",
        "token_env",
        "arrays",
    },
    ManifestChunk: set(),
}
"""The keys of a manifest that change no action."""


def test_each_key_of_a_manifest_is_part_of_the_checkpoints_id_or_is_known_to_change_no_action():
    served = Manifest(task=TASK, kind="openpi", observations=["tool_pos"], server={"command": "serve {port}"})

    def edited(model, key):
        if model is Manifest:
            return served.model_copy(update={key: {"server": None, "chunk": ManifestChunk(run=3)}.get(key, "other")})
        place = "server" if model is ManifestServer else "chunk"
        return served.model_copy(update={place: getattr(served, place).model_copy(update={key: "other"})})

    for model, labels in LABELS.items():
        ids = {key: checkpoint_id("files", [edited(model, key)]) for key in model.model_fields.keys() - {"known_as"}}
        assert {key for key, sha256 in ids.items() if sha256 == checkpoint_id("files", [served])} == labels
