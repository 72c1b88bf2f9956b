"""Fit each robot to its latest logs, and compare that with its pinned fit."""

from simgate.fleet.identify.latest import MOTION, fit_latest
from simgate.fleet.identify.pins import Pins, propose
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    propose(fit_latest(MOTION.read(results.motion)), Pins.read(results.pins)).write(results.fits)
