"""Find where a checkpoint starts to fail, and draw fault values there. Users know this boundary as "the edge".

A scenario that holds a checkpoint often lies wholly past the boundary. So a pilot also tries the scenario's faults
weakened toward none, and a logistic regression on their values gives the probability p of a failure. Draws are then
accepted in proportion to p (1 - p).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simgate.faults.base import Draw, FaultDraw
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart

_MIN_OF_EACH_OUTCOME = 3
"""A fit needs at least this many failures, and this many successes."""
_MAX_PROPOSALS = 200
"""The most draws that are proposed in search of one on the boundary."""
_TERM_SCALE = 2.5
"""Scaling the regression's terms up weakens its penalty, which lets the boundary be sharp.

scikit-learn has an argument for the same purpose, but its name changes between releases.
"""


class FailureBoundary(RecordPart):
    """A logistic model of a checkpoint's failures in one scenario, quadratic in the standardised fault values."""

    told: str
    """What the pilot found, in words, for the dataset's card."""
    centres: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    """The intercept, a weight for each standardised value, then one for each square. Empty if there is no boundary."""
    most: float = 0.25
    """The highest p (1 - p) in the pilot."""

    def failure_probability(self, proposal: Draw) -> float:
        """Return the model's probability p that the checkpoint fails under this draw."""
        scores = [
            (value - centre) / spread
            for value, centre, spread in zip(_fault_values(proposal), self.centres, self.spreads, strict=True)
        ]
        squares = [score * score for score in scores]
        terms = [1.0, *scores, *squares]
        logit = sum(weight * term for weight, term in zip(self.weights, terms, strict=True))
        return 0.5 + 0.5 * math.tanh(logit / 2)

    def draw(self, task: TaskSpec, scenario: Scenario, seed: int) -> Draw:
        """Draw near the boundary by rejection sampling. If no proposal is accepted, return the nearest."""
        rejected = []
        for number in range(_MAX_PROPOSALS):
            proposal = draw_widened(task, scenario, derive_seed(seed, "edge", number))
            probability = self.failure_probability(proposal)
            nearness = probability * (1 - probability)
            if _uniform(seed, "kept", number) * self.most < nearness:
                return replace(proposal, seed=seed)
            rejected.append((nearness, proposal))
        _, nearest = max(rejected, key=lambda pair: pair[0])
        return replace(nearest, seed=seed)


def has_fault_values(scenario: Scenario) -> bool:
    """Return whether the scenario has any value along which a boundary could lie."""
    return any(spec.values for spec in scenario.fault_specs)


def draw_widened(task: TaskSpec, scenario: Scenario, seed: int) -> Draw:
    """Draw from the scenario, widened toward no fault.

    A third of the draws are the scenario's own. In the others, all faults keep the same share of their strength.
    """
    plain = draw_episode(scenario.fault_specs, seed, scenario.time_limit_s)
    strength = 1.5 * _uniform(seed, "strength")
    if strength >= 1:
        return plain
    return replace(plain, faults=tuple(_weaken(task, fault, strength) for fault in plain.faults))


def fit_boundary(draws: Sequence[Draw], failed: Sequence[bool]) -> FailureBoundary:
    """Fit the boundary to a pilot's draws and outcomes. With too few of either outcome, the result has no weights."""
    failures = sum(failed)
    successes = len(failed) - failures
    tally = f"The pilot failed in {failures:,} of {len(failed):,}"
    if min(failures, successes) < _MIN_OF_EACH_OUTCOME:
        return FailureBoundary(told=f"{tally}, which shows no edge.")
    from sklearn.linear_model import LogisticRegression

    values = np.array([_fault_values(pilot_draw) for pilot_draw in draws])
    centres = values.mean(axis=0)
    spreads = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
    scores = (values - centres) / spreads
    terms = _TERM_SCALE * np.hstack([scores, scores**2])
    model = LogisticRegression(max_iter=1000).fit(terms, failed)
    weights = np.concatenate([model.intercept_, _TERM_SCALE * model.coef_[0]])

    probabilities = model.predict_proba(terms)[:, 1]
    nearness = probabilities * (1 - probabilities)
    typical_values = np.average(values, axis=0, weights=nearness + 1e-12)
    names = [f"{fault.name}.{key}" for fault in draws[0].faults for key in sorted(fault.values)]
    location = ", ".join(f"{name} {value:.3g}" for name, value in zip(names, typical_values, strict=True))
    return FailureBoundary(
        told=f"{tally}. The edge is near {location}.",
        centres=tuple(map(_round, centres)),
        spreads=tuple(map(_round, spreads)),
        weights=tuple(map(_round, weights)),
        most=_round(nearness.max()),
    )


def _round(number: float) -> float:
    """Round to five digits, so that a machine whose fit differs in the last digits draws the same episodes."""
    return float(f"{number:.5g}")


def _uniform(*seed_parts: int | str) -> float:
    """Return a number between 0 and 1 that depends only on the parts."""
    return derive_seed(*seed_parts) / 2**63


def _fault_values(episode_draw: Draw) -> list[float]:
    return [fault.values[key] for fault in episode_draw.faults for key in sorted(fault.values)]


def _weaken(task: TaskSpec, fault: FaultDraw, strength: float) -> FaultDraw:
    """Move the fault's values toward their mild ends. Its timing stays, and so does a value with no known mild end."""
    values = dict(fault.values)
    for key in task.faults[fault.name].quantities.keys() & values.keys():
        quantity = task.quantity(fault.name, key, fault.target)
        value = values[key]
        nominal_range = task.nominal.get((fault.name, fault.target, key))
        if nominal_range:
            mild = min(max(value, nominal_range[0]), nominal_range[1])
        else:
            mild_ends = {"higher": quantity.low, "lower": quantity.high, "farther": 0.0}
            mild = mild_ends.get(quantity.harsher, value)
        weakened = mild + strength * (value - mild)
        values[key] = min(max(weakened, quantity.low), quantity.high)
    return replace(fault, values=values)
