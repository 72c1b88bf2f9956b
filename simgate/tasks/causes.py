"""The faults that could plausibly make a task fail. `simgate expand` searches among these, and no further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from simgate.arrays import Floats
from simgate.tasks.spec import TaskSpec

Faults = Mapping[str, object]
"""Faults and their values, in the form of the key `faults` in a scenario's file."""

_LONGEST_DELAY_S = 2.0
"""The most that the faults of latency allow."""


@dataclass(frozen=True)
class Causes:
    """What a task knows of how it can go wrong, by which `simgate expand` searches for an incident's cause."""

    plausible: tuple[Faults, ...]
    """The candidate causes, with one fault in each. The first range that a fault is given counts as its strength."""
    everyday: Faults = field(default_factory=dict)
    """The small faults by which a healthy robot differs from its model. A search must not take them for the cause."""
    drives: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    """By index in the action: the observation that this value moves, and the index in that observation."""
    pairs: Callable[[Mapping[str, Floats]], list[tuple[Floats, Floats]]] = field(default=lambda observations: [])
    """Given a log's observations, each (ticks, width), returns pairs of signals whose difference is informative.

    It is used only in a built-in task, since a workspace task's code runs only in the workers.
    """


def between(low: float, high: float) -> dict[str, list[float]]:
    """Return a value that each episode draws uniformly from `low` to `high`, as a scenario's file writes it."""
    return {"uniform": [low, high]}


def late_commands(period_s: float) -> tuple[Faults, ...]:
    """Return latency, jitter and lost commands as candidate causes, each of half a control tick to eight ticks."""
    seconds = between(period_s / 2, min(8 * period_s, _LONGEST_DELAY_S))
    return (
        {"command_latency": {"seconds": seconds}},
        {"jitter": {"seconds": seconds}},
        {"lost_commands": {"seconds": seconds, "share": between(0.2, 0.7)}},
    )


def guess_causes(spec: TaskSpec) -> Causes:
    """Guess the candidate causes of a task that declares none.

    A spec does not say how large a sensor's error may be, so such faults must come from the setting `expand.plausible`.
    """
    causes = (*late_commands(spec.period_s), *_late_observations(spec), *_loads(spec), *_weak_grips_and_servos(spec))
    return Causes(causes if spec.actions.size else ())


def _late_observations(spec: TaskSpec) -> list[Faults]:
    seconds = between(spec.period_s, min(10 * spec.period_s, _LONGEST_DELAY_S))
    causes: list[Faults] = []
    for target in spec.targets("sensor_dropout"):
        if target == spec.echo:
            continue
        causes.append({"observation_latency": {"target": target, "seconds": seconds}})
        causes.append({"sensor_dropout": {"target": target, "seconds": seconds, "share": between(0.2, 0.7)}})
    return causes


def _loads(spec: TaskSpec) -> list[Faults]:
    """Return a payload and a push for each object, both in proportion to its mass."""
    causes: list[Faults] = []
    for target in spec.targets("payload"):
        nominal_kg = spec.nominal["payload", target, "mass_kg"][0]
        mass_kg = min(max(nominal_kg, 0.001), 1000.0)
        causes.append({"payload": {"target": target, "mass_kg": between(1.2 * mass_kg, 4 * mass_kg)}})
        push = {
            "target": target,
            "force_n": between(2 * mass_kg, 30 * mass_kg),
            "onset_s": between(0, spec.time_limit_s / 2),
            "duration_s": between(0.1, 0.4),
        }
        causes.append({"push": push})
    return causes


def _weak_grips_and_servos(spec: TaskSpec) -> list[Faults]:
    """Return low friction for each object, and a low gain and a low effort for each whole group of joints."""
    causes: list[Faults] = []
    for target in spec.targets("friction"):
        causes.append({"friction": {"target": target, "coefficient": between(0.05, 0.4)}})
    for fault, key, highest_share in (("weak_gain", "share", 0.7), ("actuator_saturation", "effort_share", 0.5)):
        for target in spec.targets(fault):
            if target not in spec.single_joints:
                causes.append({fault: {"target": target, key: between(0.05, highest_share)}})
    return causes
