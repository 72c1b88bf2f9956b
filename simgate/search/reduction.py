"""Reduce a set of faults to those that a failure needs, by switching them off one at a time on the same seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simgate.search.candidate_causes import fault_name, merge_faults
from simgate.search.runner import Faults
from simgate.stats.binomial import sign_test

CONFIDENCE = 0.95
MIN_REPRODUCTION_RATE = 0.1
"""The least share of episodes that must fail as the incidents did."""

# A fault matters if, without it, the failures fall below the first share beyond chance, or below the second at all.
_SIGNIFICANT_FALL = 0.7
_LARGE_FALL = 0.5


@dataclass(frozen=True)
class PairedFailures:
    """Which episodes failed as the incidents did, on the same seeds with some faults and without them."""

    with_faults: Sequence[bool]
    without_faults: Sequence[bool]

    def faults_provoke_failure(self) -> bool:
        """Return whether it fails often enough with the faults, and more often than without them, by a sign test."""
        pairs = list(zip(self.with_faults, self.without_faults, strict=True))
        only_with = pairs.count((True, False))
        only_without = pairs.count((False, True))
        fails_often = sum(self.with_faults) >= MIN_REPRODUCTION_RATE * len(self.with_faults)
        return fails_often and sign_test(only_with, only_without) < 1 - CONFIDENCE

    def faults_matter(self) -> bool:
        """Return whether switching the faults off removes enough of the failures that they must stay."""
        failures_with = sum(self.with_faults)
        failures_without = sum(self.without_faults)
        if self.faults_provoke_failure() and failures_without < _SIGNIFICANT_FALL * failures_with:
            return True
        return failures_without < _LARGE_FALL * failures_with


@dataclass(frozen=True)
class Reduction:
    """The faults that matter, and the names of those that were switched off."""

    faults: Faults
    switched_off: tuple[str, ...]


def reduce_faults(
    faults: Faults,
    run_paired: Callable[[Faults, Faults], PairedFailures],
    everyday: Faults = (),
    measured: Faults = (),
) -> Reduction:
    """Start from `faults` and the `everyday` ones, and switch off each that does not matter.

    `run_paired` runs two sets of faults on the same seeds. The everyday faults are switched off all together, and one
    by one only if that matters. The `measured` faults always stay: a guess must not replace what was measured.
    """
    fault_names = {fault_name(spec) for spec in faults}
    measured_names = {fault_name(spec) for spec in measured}
    background = [spec for spec in everyday if fault_name(spec) not in fault_names]
    all_faults = merge_faults(background, faults)

    batches = [[spec] for spec in faults]
    if background:
        batches.insert(0, background)
    batches = [batch for batch in batches if fault_name(batch[0]) not in measured_names]

    remaining = all_faults
    while batches:
        batch = batches.pop(0)
        without_batch = tuple(spec for spec in remaining if spec not in batch)
        if not run_paired(remaining, without_batch).faults_matter():
            remaining = without_batch
        elif len(batch) > 1:
            batches = [[spec] for spec in batch] + batches
    switched_off = tuple(fault_name(spec) for spec in all_faults if spec not in remaining)
    return Reduction(remaining, switched_off)
