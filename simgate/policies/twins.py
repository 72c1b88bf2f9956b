"""Two checkpoints are twins when they differ in nothing that can change an action, such as a NOTES.md or a comment.

Their ids differ, so each has its own trials and seeds. What has counted against one counts against the other.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath

from simgate.policies.checkpoints import Checkpoint
from simgate.policies.content import MANIFEST
from simgate.policies.identity import keys_that_affect_actions
from simgate.policies.manifest import Manifest
from simgate.system.file_kinds import is_paperwork

_SELF_CONTAINED_KINDS = ("onnx", "torchscript")
_TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".tsv", ".py", ".sh")
"""A self-contained model loads none of these."""

FileHashes = frozenset[str]
"""A file's hash and, for Python, that of its syntax tree. Two files match if they share a hash."""


@dataclass(frozen=True)
class CheckpointContent:
    """A checkpoint with the hashes of its files."""

    checkpoint: Checkpoint
    files: Mapping[str, FileHashes]
    """The hashes of each file, by its path in the checkpoint's folder."""


def are_twins(candidate: CheckpointContent, other: CheckpointContent, code: str, known_tasks: Collection[str]) -> bool:
    """Return whether the two act alike on some task, and one has all the other's files that can change an action.

    `code` is the text of the candidate's Python files and manifest. Any file that it names can matter. A task of
    the other that is no longer among the workspace's `known_tasks` may be one of the candidate's under a new name.
    """
    candidate_tasks = set(candidate.checkpoint.tasks)
    other_tasks = set(other.checkpoint.tasks)
    task_pairs = [(task, task) for task in candidate_tasks & other_tasks]
    task_pairs += product(candidate_tasks - other_tasks, other_tasks.difference(known_tasks))
    if not any(_act_alike(candidate, other, *pair) for pair in task_pairs):
        return False
    candidate_files = _files_that_matter(candidate, code)
    other_files = _files_that_matter(other, code)
    # Code that is unchanged is unlikely to use a file that was merely added.
    return _all_have_a_match(candidate_files, other_files) or _all_have_a_match(other_files, candidate_files)


def _all_have_a_match(files: Sequence[FileHashes], among: Sequence[FileHashes]) -> bool:
    all_hashes = {sha256 for hashes in among for sha256 in hashes}
    return all(hashes & all_hashes for hashes in files)


def _act_alike(candidate: CheckpointContent, other: CheckpointContent, task: str, other_task: str) -> bool:
    """Return whether both manifests run the same entry in the same way, whatever its file is called."""
    candidate_manifest = candidate.checkpoint.for_task(task).manifest
    other_manifest = other.checkpoint.for_task(other_task).manifest
    if "imported" in (candidate_manifest.kind, other_manifest.kind):
        return False
    if candidate_manifest.entry:
        candidate_hashes = candidate.files.get(candidate_manifest.file, frozenset())
        other_hashes = other.files.get(other_manifest.file, frozenset())
        if candidate_hashes.isdisjoint(other_hashes):
            return False
    return _comparable_keys(candidate_manifest) == _comparable_keys(other_manifest)


def _comparable_keys(manifest: Manifest) -> dict[str, object]:
    """Return the keys that can change an action, without the task, `batched` and the name of the entry's file."""
    keys = keys_that_affect_actions(manifest)
    keys["entry"] = manifest.entry.partition(":")[2]
    keys.pop("batched", None)
    keys.pop("task", None)
    return keys


def _files_that_matter(content: CheckpointContent, code: str) -> list[FileHashes]:
    is_self_contained = all(manifest.kind in _SELF_CONTAINED_KINDS for manifest in content.checkpoint.manifests)

    def matters(path: PurePosixPath) -> bool:
        if is_self_contained:
            return not is_paperwork(path.name) and path.suffix not in _TEXT_SUFFIXES
        if content.checkpoint.manifest.kind == "lerobot" and path.name == "train_config.json":
            return False  # It only says how the policy was trained.
        return path.name in code or not is_paperwork(path.name)

    return [hashes for path, hashes in content.files.items() if path != MANIFEST and matters(PurePosixPath(path))]
