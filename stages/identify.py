"""Fit each robot to its latest logs, and compare that with its pinned fit."""

from simgate.fleet.logs.latest_motion import MOTION
from simgate.identification.latest import fit_latest
from simgate.identification.pins import PinnedFits, propose
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    results = workspace.results
    propose(fit_latest(MOTION.read(results.motion)), PinnedFits.read(results.pins)).write(results.fits)
