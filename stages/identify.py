"""Fit each robot to its latest logs, and compare that with its pinned fit."""

from simgate.fleet.identify.fitting import fit_robot
from simgate.fleet.identify.latest import MOTION, excerpts_in
from simgate.fleet.identify.pins import Pins, propose
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    fits = [fit_robot(excerpt) for excerpt in excerpts_in(MOTION.read(results.motion))]
    propose(fits, Pins.read(results.pins)).write(results.fits)
