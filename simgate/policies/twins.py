"""Two checkpoints are twins when they differ in nothing that can change an action, such as a NOTES.md or a comment.

Their ids differ, so each has its own trials and seeds. What has counted against one counts against the other.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from simgate.policies.checkpoints import Checkpoint
from simgate.policies.content import MANIFEST
from simgate.policies.identity import meaning
from simgate.system.file_kinds import is_paperwork

_SELF_CONTAINED = ("onnx", "torchscript")
_TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".tsv", ".py", ".sh")
"""A model that is self-contained loads none of these."""


@dataclass(frozen=True)
class CheckpointContent:
    checkpoint: Checkpoint
    files: Mapping[str, frozenset[str]]
    """By path in its folder: each file's hash and, for Python, that of its syntax tree."""


def are_twins(candidate: CheckpointContent, other: CheckpointContent, code: str) -> bool:
    """`code` is the text of the candidate's Python files and manifest. Any file that it names can matter."""
    tasks = set(candidate.checkpoint.tasks) & set(other.checkpoint.tasks)
    if not any(_act_alike(candidate, other, task) for task in tasks):
        return False
    ours = _files_that_matter(candidate, code)
    theirs = _files_that_matter(other, code)
    # Code that is unchanged is unlikely to use a file that was merely added.
    return all(any(file & match for match in theirs) for file in ours) or all(
        any(file & match for match in ours) for file in theirs
    )


def _act_alike(candidate: CheckpointContent, other: CheckpointContent, task: str) -> bool:
    """Say whether both manifests run the same entry in the same way, whatever its file is called."""
    ours = candidate.checkpoint.on(task).manifest
    theirs = other.checkpoint.on(task).manifest
    if "imported" in (ours.kind, theirs.kind):
        return False
    if ours.entry and not candidate.files.get(ours.file, frozenset()) & other.files.get(theirs.file, frozenset()):
        return False
    ours_stated, theirs_stated = (
        meaning(manifest) | {"entry": manifest.entry.partition(":")[2], "batched": None} for manifest in (ours, theirs)
    )
    return ours_stated == theirs_stated


def _files_that_matter(content: CheckpointContent, code: str) -> list[frozenset[str]]:
    is_self_contained = all(manifest.kind in _SELF_CONTAINED for manifest in content.checkpoint.manifests)

    def matters(path: PurePosixPath) -> bool:
        if is_self_contained:
            return not is_paperwork(path.name) and path.suffix not in _TEXT_SUFFIXES
        return path.name in code or not is_paperwork(path.name)

    return [hashes for path, hashes in content.files.items() if path != MANIFEST and matters(PurePosixPath(path))]
