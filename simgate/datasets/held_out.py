"""Keep the recordings of held-out trials away from training."""

import json

from simgate.datasets.fingerprints import fingerprints_of_row
from simgate.datasets.recorded import RealEpisode, RecordedDataset
from simgate.errors import InputError
from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import MappingRules
from simgate.gate.checks.leaks import trial_fingerprint_table
from simgate.policies.checkpoints import read_checkpoints
from simgate.system.text import slug
from simgate.workspace.folder import WorkspaceFolder


def trainable_episodes(workspace: WorkspaceFolder, dataset: RecordedDataset) -> list[RealEpisode]:
    """Return the dataset's episodes that are not held-out trials. This ingests the inbox first.

    An evaluation recording is held out as a whole, but for the episodes that are known to be calibration trials.
    """
    held_out, calibration = _trial_fingerprints(workspace)
    episodes = [episode for episode in dataset.episodes if held_out.isdisjoint(episode.fingerprints)]
    if dataset.sign_of_evaluation:
        return [episode for episode in episodes if not calibration.isdisjoint(episode.fingerprints)]
    return episodes


def require_trainable_episodes(workspace: WorkspaceFolder, dataset: RecordedDataset) -> list[RealEpisode]:
    """Return the dataset's episodes that are not held-out trials, and refuse a dataset that has none."""
    episodes = trainable_episodes(workspace, dataset)
    if not episodes:
        problem = f"Every episode of {dataset.folder} is a held-out trial"
        if dataset.sign_of_evaluation:
            problem += f", or is taken for one since {dataset.sign_of_evaluation}"
        raise InputError(f"{problem}. Held-out trials cannot be used for training.")
    return episodes


def _trial_fingerprints(workspace: WorkspaceFolder) -> tuple[set[str], set[str]]:
    """Ingest the inbox, then return the fingerprints of the held-out trials and those of the calibration trials.

    A row in quarantine that may be a trial counts as held out.
    """
    checkpoints = read_checkpoints(workspace)
    mapping_for = MappingRules(workspace.mappings).for_file
    store = ingest_files(workspace, [workspace.inbox], mapping_for, checkpoints, retry=False).store
    fingerprints = trial_fingerprint_table(store.trial_history())
    held_out = set(fingerprints.filter(split="holdout")["mark"])
    calibration = set(fingerprints.filter(split="calibration")["mark"])
    for cells_json in store.quarantine().filter("may_be_trial")["cells"].drop_nulls():
        cells = json.loads(cells_json)
        cells_without_seeds = {header: cell for header, cell in cells.items() if "seed" not in slug(header)}
        held_out.update(fingerprints_of_row(cells_without_seeds))
    return held_out, calibration
