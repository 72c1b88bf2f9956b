"""Warnings from what was measured of the robots: drift, and a fleet that lies outside the scenarios."""

from collections.abc import Iterator, Sequence

from simgate.faults.base import Quantity
from simgate.faults.catalogue import FAULTS
from simgate.gate.checks.check import Check
from simgate.identification.pins import LatestFits, PinnedFits, estimates, latest_fits
from simgate.identification.records import RobotFit
from simgate.scenarios.suite import SuiteEntry


def check_fleet(fits: LatestFits, pins: PinnedFits, entries: Sequence[SuiteEntry], task: str) -> Iterator[Check]:
    for proposal in fits.proposals:
        if proposal.drift and (fit := proposal.fitted.fit).task in (None, task):
            reason = f"The robot {fit.robot} has drifted since its pinned fit: {'; '.join(proposal.drift)}."
            yield Check(name=f"drift/{fit.robot}", status="warn", reason=reason)
    yield from _check_ranges(latest_fits(fits, pins), entries, task)


def _check_ranges(robots: list[RobotFit], entries: Sequence[SuiteEntry], task: str) -> Iterator[Check]:
    """A scenario that is harsher than the fleet is meant to be, so only a fleet beyond it warns."""
    for fault in FAULTS.values():
        for key, quantity in fault.quantities.items():
            if not quantity.measured or not (found := estimates(robots, task, quantity.measured)):
                continue
            specs = [
                (entry, spec)
                for entry in entries
                if entry.origin == "library" and not entry.scenario.incidents
                for spec in entry.scenario.fault_specs
            ]
            ranges = [
                (entry, spec.values[key].bounds)
                for entry, spec in specs
                if spec.name == fault.name and key in spec.values and quantity.measured_on in (None, spec.target)
            ]
            fit, joint, worst = max(found, key=lambda one: _harshness(one[2].low, one[2].high, quantity)[0])
            measured = f"{fit.robot}'s joint {joint.name} has a {quantity.measured} of {worst}"
            for entry, (low, high) in ranges:
                if _harshness(worst.low, worst.high, quantity)[0] > _harshness(low, high, quantity)[1]:
                    reason = (
                        f"The fleet lies outside {entry.scenario.id}, where {key} of {fault.name} runs from "
                        f"{low:.3g} to {high:.3g}: {measured}."
                    )
                    yield Check(name=f"range/{entry.scenario.id}/{fault.name}", status="warn", reason=reason)
            if not ranges and quantity.measured == "delay_s" and worst.low > joint.period_s:
                reason = f"No scenario of the library has {fault.name}, and {measured}."
                yield Check(name=f"range/{fault.name}", status="warn", reason=reason)


def _harshness(low: float, high: float, quantity: Quantity) -> tuple[float, float]:
    """The least and the most within a range, on a scale where more is harsher."""
    if quantity.harsher == "farther":
        return max(low, -high, 0.0), max(-low, high)
    return (-high, -low) if quantity.harsher == "lower" else (low, high)
