"""What a task knows of how it goes wrong. `simgate expand` searches within that, and no further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from simgate.arrays import Floats
from simgate.tasks.spec import TaskSpec

Faults = Mapping[str, object]
"""As a scenario's file gives them."""


def between(low: float, high: float) -> dict[str, list[float]]:
    return {"uniform": [low, high]}


def late_commands(period_s: float) -> tuple[Faults, ...]:
    ticks = between(period_s / 2, min(8 * period_s, 2.0))
    return (
        {"command_latency": {"seconds": ticks}},
        {"jitter": {"seconds": ticks}},
        {"lost_commands": {"seconds": ticks, "share": between(0.2, 0.7)}},
    )


def guess_causes(spec: TaskSpec) -> "Causes":
    """For a team's task. Nothing says how large a sensor's error may be, so `expand.plausible` has to."""
    gaps, found = between(spec.period_s, min(10 * spec.period_s, 2.0)), list[Faults]()
    for name in (name for name in spec.targets("sensor_dropout") if name != spec.echo):
        found.append({"observation_latency": {"target": name, "seconds": gaps}})
        found.append({"sensor_dropout": {"target": name, "seconds": gaps, "share": between(0.2, 0.7)}})
    for name in spec.targets("payload"):
        mass_kg = min(max(spec.nominal["payload", name, "mass_kg"][0], 0.001), 1000.0)
        found.append({"payload": {"target": name, "mass_kg": between(1.2 * mass_kg, 4 * mass_kg)}})
        push = {"force_n": between(2 * mass_kg, 30 * mass_kg), "onset_s": between(0, spec.time_limit_s / 2)}
        found.append({"push": {"target": name, **push, "duration_s": between(0.1, 0.4)}})
    for fault, key, high in (
        ("friction", "coefficient", 0.4),
        ("weak_gain", "share", 0.7),
        ("actuator_saturation", "effort_share", 0.5),
    ):
        targets = [name for name in spec.targets(fault) if fault == "friction" or name not in spec.single_joints]
        found += ({fault: {"target": name, key: between(0.05, high)}} for name in targets)
    return Causes((*late_commands(spec.period_s), *found) if spec.actions.size else ())


@dataclass(frozen=True)
class Causes:
    plausible: tuple[Faults, ...]
    """One fault each. Its first range is its strength."""
    everyday: Faults = field(default_factory=dict)
    """The small ways in which a healthy robot differs from its model. A search must not take them for the cause."""
    drives: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    """By place in an action: the observation that it moves, and the place in that."""
    pairs: Callable[[Mapping[str, Floats]], list[tuple[Floats, Floats]]] = field(default=lambda seen: [])
    """From the observations that a log has, each (ticks, width), to pairs whose difference means something."""
