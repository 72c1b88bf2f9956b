"""Where a checkpoint starts to fail, and draws that lie there.

A scenario that holds a checkpoint often lies wholly past that edge. So a pilot also tries its faults weakened toward
none, and a logistic regression on their values gives the chance of a failure, p. Draws are then kept in proportion to
p (1 - p).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from simgate.faults.base import Draw, FaultDraw
from simgate.scenarios.draws import draw
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart

_LEAST, _TRIES = 3, 200
"""Of each outcome, for a fit; and for one draw."""
_REACH = 2.5
"""Larger terms are penalised less, which lets the edge be sharp. scikit-learn's own argument for that changes name."""


class FailureBoundary(RecordPart):
    told: str
    centres: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    """A constant, then one for each standardised value, then one for each square. Empty where there is no edge."""
    most: float = 0.25
    """The highest p (1 - p) in the pilot."""

    def chance(self, drawn: Draw) -> float:
        scores = [(v - c) / s for v, c, s in zip(_values(drawn), self.centres, self.spreads, strict=True)]
        terms = zip(self.weights, (1.0, *scores, *(score * score for score in scores)), strict=True)
        return 0.5 + 0.5 * math.tanh(sum(weight * term for weight, term in terms) / 2)

    def draw(self, task: TaskSpec, scenario: Scenario, seed: int) -> Draw:
        tried = []
        for number in range(_TRIES):
            chance = self.chance(drawn := widened(task, scenario, derive_seed(seed, "edge", number)))
            tried.append((chance * (1 - chance), drawn))
            if _share(seed, "kept", number) * self.most < tried[-1][0]:
                return replace(drawn, seed=seed)
        return replace(max(tried, key=lambda one: one[0])[1], seed=seed)


def _share(*parts: int | str) -> float:
    return derive_seed(*parts) / 2**63


def _values(drawn: Draw) -> list[float]:
    return [fault.values[key] for fault in drawn.faults for key in sorted(fault.values)]


def widened(task: TaskSpec, scenario: Scenario, seed: int) -> Draw:
    """A third are the scenario's own draws. In the others, all faults keep the same share of their strength."""
    drawn, strength = draw(scenario.fault_specs, seed, scenario.time_limit_s), 1.5 * _share(seed, "strength")
    if strength >= 1:
        return drawn
    return replace(drawn, faults=tuple(_weakened(task, fault, strength) for fault in drawn.faults))


def _weakened(task: TaskSpec, fault: FaultDraw, strength: float) -> FaultDraw:
    """Its timing stays, and so does a value with no known mild end."""
    values = dict(fault.values)
    for key in task.faults[fault.name].quantities.keys() & values.keys():
        quantity, value = task.quantity(fault.name, key, fault.target), values[key]
        mild = {"higher": quantity.low, "lower": quantity.high, "farther": 0.0}.get(quantity.harsher, value)
        if nominal := task.nominal.get((fault.name, fault.target, key)):
            mild = min(max(value, nominal[0]), nominal[1])
        values[key] = min(max(mild + strength * (value - mild), quantity.low), quantity.high)
    return replace(fault, values=values)


def has_values(scenario: Scenario) -> bool:
    return any(spec.values for spec in scenario.fault_specs)


def fit_edge(draws: Sequence[Draw], failed: Sequence[bool]) -> FailureBoundary:
    told = f"The pilot failed in {sum(failed):,} of {len(failed):,}"
    if min(sum(failed), len(failed) - sum(failed)) < _LEAST:
        return FailureBoundary(told=f"{told}, which shows no edge.")
    from sklearn.linear_model import LogisticRegression

    values = np.array([_values(one) for one in draws])
    centres, spreads = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
    terms = _REACH * np.hstack([scores := (values - centres) / spreads, scores**2])
    model = LogisticRegression(max_iter=1000).fit(terms, failed)
    chances = model.predict_proba(terms)[:, 1]

    def kept(numbers: Iterable[float]) -> tuple[float, ...]:
        """Rounded, so that another machine's last digits draw the same episodes."""
        return tuple(float(f"{number:.5g}") for number in numbers)

    edge = FailureBoundary(
        told="",
        centres=kept(centres),
        spreads=kept(spreads),
        weights=kept([*model.intercept_, *_REACH * model.coef_[0]]),
        most=kept([(chances * (1 - chances)).max()])[0],
    )
    names = [f"{fault.name}.{key}" for fault in draws[0].faults for key in sorted(fault.values)]
    near = np.average(values, axis=0, weights=chances * (1 - chances) + 1e-12)
    where = ", ".join(f"{name} {value:.3g}" for name, value in zip(names, near, strict=True))
    return edge.model_copy(update={"told": f"{told}. The edge is near {where}."})
