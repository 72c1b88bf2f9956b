"""Fit each robot to its latest logs, and compare that with its pinned fit."""

from simgate.fleet.identify.latest import MOTION, excerpts_in
from simgate.fleet.identify.pins import Pins, propose
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results, fits = workspace.results, []
    if excerpts := excerpts_in(MOTION.read(results.motion)):
        from simgate.fleet.identify.fitting import fit_robot  # SciPy takes seconds to import.

        fits = [fit_robot(excerpt) for excerpt in excerpts]
    propose(fits, Pins.read(results.pins)).write(results.fits)
