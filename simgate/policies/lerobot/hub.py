"""Fetch a policy from the Hugging Face Hub, and keep what it loads from there among the checkpoint's own files.

A policy names its tokenizer and its backbone by their ids, whose content can change. So a checkpoint has a Hub cache of
its own, in `hub/`. `checkpoints add` fills it, the checkpoint's hash covers it, and a rollout reads nothing else.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from simgate.errors import describe_error

CACHE_FOLDER = "hub"


@contextmanager
def own_hub_cache(checkpoint: Path, may_download: bool = False) -> Iterator[None]:
    """Have the Hub's client use the checkpoint's cache inside the block, and make no request unless `may_download`.

    The client reads its environment variables only once, and a worker may run several checkpoints.
    """
    from huggingface_hub import constants

    usual_cache = constants.HF_HUB_CACHE
    was_offline = constants.HF_HUB_OFFLINE
    constants.HF_HUB_CACHE = str(checkpoint / CACHE_FOLDER)
    constants.HF_HUB_OFFLINE = was_offline or not may_download
    try:
        yield
    finally:
        constants.HF_HUB_CACHE = usual_cache
        constants.HF_HUB_OFFLINE = was_offline


def settle_cache(checkpoint: Path) -> None:
    """Leave only plain files in the checkpoint's cache, so that it can be copied, and is the same on any machine."""
    cache = checkpoint / CACHE_FOLDER
    for link in list(cache.glob("*/snapshots/**/*")):
        if link.is_symlink():
            blob = link.resolve()
            link.unlink()
            link.hardlink_to(blob)
    kept = {path for name in ("snapshots", "refs", ".no_exist") for path in cache.glob(f"*--*/{name}")}
    for path in [*cache.glob("*--*/*"), *cache.glob("*")]:
        if path not in kept and not any(folder.parent == path for folder in kept):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def serve(question: bytes, answers: IO[str]) -> None:
    """Download a repository into the user's own cache, and answer with its `folder`, which is named for its commit."""
    repository, revision = json.loads(question)
    try:
        from huggingface_hub import snapshot_download

        answer = {"folder": snapshot_download(repository, revision=revision)}
    except Exception as error:
        answer = {"error": describe_error(error)}
    answers.write(json.dumps(answer) + "\n")
