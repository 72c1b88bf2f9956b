"""The space that a search explores: each plausible fault on each target, from its mildest to its harshest."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from simgate.faults.base import ONSET
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.values import Choice, Distribution
from simgate.search.candidate_causes import CandidateCause, merge_faults
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec

LEVELS = 16
HARSHEST = LEVELS - 1
MOST_FAULTS = 3
"""The most faults that one case has."""
_VARIANTS = 1000
_LAST_SHARE = 1 - 1e-9
"""A distribution takes shares below 1."""


@dataclass(frozen=True, order=True)
class Stress:
    """One fault with all of its values fixed."""

    axis: int
    """The index of its cause in the space."""
    level: int
    """From 0, the mildest that is plausible, to HARSHEST."""
    variant: int = 0
    """Decides the values that are neither mild nor harsh, such as an onset or a place."""

    def at(self, level: int) -> "Stress":
        return replace(self, level=level)

    def covers(self, other: "Stress") -> bool:
        """Return whether this is the other fault, at its level or a harsher one."""
        return self.axis == other.axis and self.variant == other.variant and self.level >= other.level


Case = tuple[Stress, ...]
"""The faults of one episode, sorted. No two are of the same kind."""
Kinds = frozenset[str]
"""The kinds of a case's faults. Two failures are distinct if these differ."""


def case_of(*stresses: Stress) -> Case:
    """Return the case that has these faults."""
    return tuple(sorted(stresses))


def without(case: Case, stress: Stress) -> Case:
    """Return the case with one fault switched off."""
    return tuple(other for other in case if other != stress)


def kind_of(spec: FaultSpec) -> str:
    """Return a fault's name, whatever its target. A task's parameter goes by its own name."""
    return spec.target if spec.name == PARAMETER else spec.name


class FaultSpace:
    """Has an axis for each candidate cause. All of a fault's quantities that have a harsh end rise together."""

    def __init__(self, task: TaskSpec, causes: Sequence[CandidateCause]) -> None:
        self.task = task
        self.causes = list(causes)
        self.axes_by_kind: dict[str, list[int]] = {}
        for axis, cause in enumerate(causes):
            self.axes_by_kind.setdefault(kind_of(cause.spec), []).append(axis)
        self._has_variants = [
            any(self._harsh_side(cause, key) not in ("higher", "lower") for key in _ranged_keys(cause))
            for cause in causes
        ]

    def kind(self, axis: int) -> str:
        return kind_of(self.causes[axis].spec)

    def kinds(self, case: Case) -> Kinds:
        return frozenset(self.kind(stress.axis) for stress in case)

    def faults(self, case: Case) -> tuple[FaultSpec, ...]:
        """Return the case as the faults of a scenario."""
        return merge_faults(self.fault(stress) for stress in case)

    def fault(self, stress: Stress) -> FaultSpec:
        """Return the fault with each of its quantities fixed."""
        cause = self.causes[stress.axis]
        values = dict(cause.spec.values)
        for key in _ranged_keys(cause):
            values[key] = Choice((self._value(stress, key),))
        return replace(cause.spec, values=values)

    def strength(self, stress: Stress) -> float:
        """Return the value of the quantity that says how strong the fault is, or its size if it has either sign."""
        cause = self.causes[stress.axis]
        value = self.fault(stress).values[cause.strength_key].bounds[0]
        return abs(value) if self._harsh_side(cause, cause.strength_key) == "farther" else value

    def has_variants(self, axis: int) -> bool:
        return self._has_variants[axis]

    def random_stress(self, axis: int, level: int, rng: random.Random) -> Stress:
        """Return the fault at a level, in any of its variants."""
        return Stress(axis, level, rng.randrange(_VARIANTS) if self.has_variants(axis) else 0)

    def random_axis(self, kind: str, rng: random.Random) -> int:
        """Draw a target for a kind of fault. A robot's single joints together weigh as much as any other target."""
        axes = self.axes_by_kind[kind]
        return rng.choices(axes, [self.causes[axis].prior for axis in axes])[0]

    def random_case(self, rng: random.Random) -> Case:
        """Draw one, two or three kinds of fault, each with any target at any level."""
        size = rng.randint(1, min(MOST_FAULTS, len(self.axes_by_kind)))
        kinds = rng.sample(list(self.axes_by_kind), size)
        return case_of(*(self.random_stress(self.random_axis(kind, rng), rng.randrange(LEVELS), rng) for kind in kinds))

    def _value(self, stress: Stress, key: str) -> float:
        cause = self.causes[stress.axis]
        distribution = cause.spec.values[key]
        severity = stress.level / HARSHEST
        variant_share = derive_seed("variant", cause.name, key, stress.variant) / 2**63
        side = self._harsh_side(cause, key)
        if side == "higher":
            return _rounded_quantile(distribution, severity)
        if side == "lower":
            return _rounded_quantile(distribution, 1 - severity)
        if side == "farther":
            outwards = severity if variant_share < 0.5 else -severity
            return _rounded_quantile(distribution, 0.5 + outwards / 2)
        return _rounded_quantile(distribution, variant_share)

    def _harsh_side(self, cause: CandidateCause, key: str) -> str:
        """Return `higher`, `lower`, `farther` for a range on both sides of zero, or `either` if no end is harsher."""
        if key == ONSET:
            return "either"
        low, high = cause.spec.values[key].bounds
        harsher = self.task.quantity(cause.spec.name, key, cause.spec.target).harsher
        is_strength = key == cause.strength_key
        is_around_zero = low < 0 < high and cause.spec.name != PARAMETER
        if is_around_zero and (harsher == "farther" or (is_strength and harsher == "either")):
            return "farther"
        if is_strength:
            return "higher" if cause.higher_is_harsher else "lower"
        if harsher == "farther":
            return "higher" if high > 0 else "lower"
        return harsher


def _ranged_keys(cause: CandidateCause) -> list[str]:
    return [key for key, value in cause.spec.values.items() if value.bounds[0] < value.bounds[1]]


def _rounded_quantile(distribution: Distribution, share: float) -> float:
    value = distribution.quantile(min(share, _LAST_SHARE))
    if isinstance(distribution, Choice):
        return value
    low, high = distribution.bounds
    return min(max(float(f"{value:.3g}"), low), high)
