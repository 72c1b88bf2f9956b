"""Warnings from the robots' identified parameters: drift, and a fleet that lies outside the scenarios' ranges."""

from collections.abc import Iterator, Sequence

from simgate.faults.base import Quantity
from simgate.faults.catalogue import FAULTS
from simgate.gate.checks.check import Check
from simgate.identification.pins import LatestFits, PinnedFits, fleet_estimates, latest_fits
from simgate.identification.records import Estimate, JointFit, RobotFit
from simgate.scenarios.suite import SuiteEntry

_JointEstimate = tuple[RobotFit, JointFit, Estimate]


def check_fleet(fits: LatestFits, pins: PinnedFits, entries: Sequence[SuiteEntry], task: str) -> Iterator[Check]:
    """Warn of each robot that has drifted, and of each fault that is harsher in the fleet than in a scenario."""
    for proposal in fits.proposals:
        fit = proposal.fitted.fit
        if proposal.drift and fit.task in (None, task):
            drift = "; ".join(proposal.drift)
            reason = f"The robot {fit.robot} has drifted since its pinned fit: {drift}."
            yield Check(name=f"drift/{fit.robot}", status="warn", reason=reason)

    robots = latest_fits(fits, pins)
    for fault in FAULTS.values():
        for key, quantity in fault.quantities.items():
            if not quantity.measured:
                continue
            joint_estimates = fleet_estimates(robots, task, quantity.measured)
            if joint_estimates:
                yield from _check_range(fault.name, key, quantity, joint_estimates, entries)


def _check_range(
    fault_name: str,
    key: str,
    quantity: Quantity,
    joint_estimates: Sequence[_JointEstimate],
    entries: Sequence[SuiteEntry],
) -> Iterator[Check]:
    """Compare the fleet's worst joint with each scenario's range for one parameter of a fault.

    A scenario is meant to be harsher than the fleet, so only a fleet whose whole interval lies beyond it warns.
    """

    def least_harshness(joint_estimate: _JointEstimate) -> float:
        _, _, estimate = joint_estimate
        return _harshness_range(estimate.low, estimate.high, quantity)[0]

    ranges = _library_ranges(fault_name, key, quantity, entries)
    worst_joint = max(joint_estimates, key=least_harshness)
    fit, joint, estimate = worst_joint
    measurement = f"{fit.robot}'s joint {joint.name} has a {quantity.measured} of {estimate}"
    for scenario_id, (low, high) in ranges:
        _, harshest_simulated = _harshness_range(low, high, quantity)
        if least_harshness(worst_joint) > harshest_simulated:
            reason = (
                f"The fleet lies outside {scenario_id}, where {key} of {fault_name} runs from "
                f"{low:.3g} to {high:.3g}: {measurement}."
            )
            yield Check(name=f"range/{scenario_id}/{fault_name}", status="warn", reason=reason)
    if not ranges and quantity.measured == "delay_s" and estimate.low > joint.period_s:
        reason = f"No scenario of the library has {fault_name}, and {measurement}."
        yield Check(name=f"range/{fault_name}", status="warn", reason=reason)


def _library_ranges(
    fault_name: str, key: str, quantity: Quantity, entries: Sequence[SuiteEntry]
) -> list[tuple[str, tuple[float, float]]]:
    """Return the id and the range of each library scenario that sets this parameter and names no incident."""
    ranges = []
    for entry in entries:
        if entry.origin != "library" or entry.scenario.incidents:
            continue
        for spec in entry.scenario.fault_specs:
            if spec.name == fault_name and key in spec.values and quantity.measured_on in (None, spec.target):
                ranges.append((entry.scenario.id, spec.values[key].bounds))
    return ranges


def _harshness_range(low: float, high: float, quantity: Quantity) -> tuple[float, float]:
    """Return the least and the greatest harshness within a range, on a scale where more is harsher."""
    if quantity.harsher == "farther":
        return max(low, -high, 0.0), max(-low, high)
    if quantity.harsher == "lower":
        return -high, -low
    return low, high
