"""Fit each robot to its latest logs, and compare that with its pinned fit."""

from functools import partial

from simgate.fleet.logs.latest_motion import MOTION
from simgate.identification.latest import fit_latest
from simgate.identification.pins import PinnedFits, propose_fits
from simgate.rollout.runtime import Runtimes
from simgate.search.joint_fit import replay_excerpts
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Fit the robots to the motion that `ingest` wrote, and write fits.json."""
    results = workspace.results
    tasks = Runtimes.read(results.runtime).tasks  # DVC sees a change to these tasks alone.
    fits = fit_latest(MOTION.read(results.motion), partial(replay_excerpts, workspace, only_tasks=tasks))
    pins = PinnedFits.read(results.pins)
    propose_fits(fits, pins).write(results.fits)
