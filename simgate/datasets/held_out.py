"""Keep the recordings of held-out trials away from training."""

import json

from simgate.datasets.fingerprints import marks_in
from simgate.datasets.recorded import RealEpisode, RecordedDataset
from simgate.errors import InputError
from simgate.fleet.ingest import take_in
from simgate.fleet.mapping import MappingRules
from simgate.gate.checks.leaks import marks_of_trials
from simgate.policies.checkpoints import read_checkpoints
from simgate.system.text import slug
from simgate.workspace.folder import WorkspaceFolder


def known_trials(workspace: WorkspaceFolder) -> tuple[set[str], set[str]]:
    """The marks of those that are held out, and of those for calibration.

    The inbox is taken in first. A row in quarantine that may be a trial counts as held out.
    """
    checkpoints = read_checkpoints(workspace)
    store = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, checkpoints, False).store
    marks = marks_of_trials(store.trial_history())
    held_out, calibration = (set(marks.filter(split=split)["mark"]) for split in ("holdout", "calibration"))
    for row in map(json.loads, store.quarantine().filter("may_be_trial")["cells"].drop_nulls()):
        held_out.update(marks_in({header: cell for header, cell in row.items() if "seed" not in slug(header)}))
    return held_out, calibration


def free_takes(workspace: WorkspaceFolder, real: RecordedDataset) -> list[RealEpisode]:
    if not (free := real.free_of(*known_trials(workspace))):
        why = ", or is taken for one since the name begins with eval_" * real.is_evaluation
        raise InputError(f"Every episode of {real.folder} is a held-out trial{why}. Those train nothing.")
    return free
