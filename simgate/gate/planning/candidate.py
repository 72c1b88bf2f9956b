"""How many more trials the candidate needs, and how they are likely to end. The gate's own tests judge each future."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Floats
from simgate.gate.checks.trials import TrialChecks
from simgate.gate.trial_series import TrialSeries, Tried
from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import RecordPart

FUTURES, GOOD_CHANCE = 400, 0.9
SIM_WORTH = 10
"""The trials that the simulator's rate counts for, before there are real ones, where its level is `gate`."""
_UNKNOWN_WORTH = 2
SESSIONS = 10


class PassChance(RecordPart):
    """Of the checks on trials, once these have been run."""

    per_stratum: int
    passes: float
    holds: float

    @property
    def settles(self) -> float:
        return self.passes + self.holds


@dataclass(frozen=True)
class Forecast:
    checks: TrialChecks
    tried: Tried
    simulated: Mapping[str, float]
    """Success in the simulator, by stratum."""
    assumed: float | None = None
    """A true value that the user takes for granted."""
    sessions: int = SESSIONS
    """Over which the trials to come are spread."""

    def missing(self, per_stratum: int) -> dict[str, list[int]]:
        """By stratum: the starts that are still to be run, by their places."""
        found = {}
        for stratum in next(iter(self.tried.values())):
            parts = [series[stratum] for series in self.tried.values()]
            used = {start for part in parts for start in part.starts[part.fresh].tolist()}
            lacks = max(per_stratum - min(int(part.fresh.sum()) for part in parts), 0)
            free = [place for place in range(per_stratum + len(used)) if place not in used]
            paired = self.checks.settings.trials.bounds == "sim-assisted" and any(len(part.episodes) for part in parts)
            found[stratum] = [place for place in free if place < per_stratum] if paired else free[:lacks]
        return found

    def chance(self, per_stratum: int) -> PassChance:
        """Under fixed bounds, a count that is none of the design's is judged as if it were the only one."""
        checks, rules = self.checks, self.checks.settings.trials
        own_counts = rules.needed(checks.trusted), rules.second_needed(checks.trusted)
        if rules.bounds != "anytime" and per_stratum not in own_counts:
            rules = rules.model_copy(update=dict.fromkeys(("per_stratum", "per_stratum_without_sim"), per_stratum))
            checks = replace(checks, settings=checks.settings.model_copy(update={"trials": rules}))
        rng, missing, goals, ends = (
            np.random.default_rng(0),
            self.missing(per_stratum),
            list(checks.goals(self.tried)),
            Counter[str](),
        )
        futures = FUTURES if any(missing.values()) else 1
        for _ in range(futures):
            future = {
                measure: {
                    name: self._extended(part, name, measure, missing[name], rng) for name, part in series.items()
                }
                for measure, series in self.tried.items()
            }
            findings = {checks.test(future, goal).finding for goal in goals}
            ends["miss" if "miss" in findings else "pass" if findings == {"pass"} else "neither"] += 1
        return PassChance(per_stratum=per_stratum, passes=ends["pass"] / futures, holds=ends["miss"] / futures)

    def enough(self, least: int, most: int) -> PassChance:
        """The first of some growing counts that is likely to settle it, or else the last."""
        found = self.chance(least)
        while found.settles < GOOD_CHANCE and found.per_stratum < most:
            found = self.chance(min(most, 10 * (found.per_stratum * 13 // 100 + 1)))
        return found

    def _extended(
        self, part: TrialSeries, stratum: str, measure: str, starts: list[int], rng: np.random.Generator
    ) -> TrialSeries:
        values = self._draw(part, stratum, measure, starts, rng)
        # Sessions on record have positive numbers. Each stratum begins where the one before it would have ended.
        turns = list(self.tried[measure]).index(stratum) * len(starts) + np.arange(len(starts))
        return replace(
            part,
            values=np.concatenate([part.values, values]),
            fresh=np.concatenate([part.fresh, np.ones(len(starts), dtype=bool)]),
            starts=np.concatenate([part.starts, np.array(starts, dtype=np.intp)]),
            sessions=np.concatenate([part.sessions, -1 - turns % self.sessions]),
        )

    def _draw(
        self, part: TrialSeries, stratum: str, measure: str, starts: list[int], rng: np.random.Generator
    ) -> Floats:
        """A true value that fits what is known, and then the trials from that."""
        seen = part.values[part.fresh]
        if (
            measure != SUCCESS and len(seen) and self.assumed is None
        ):  # The Bayesian bootstrap, with room for either end.
            return rng.choice([*seen, 0.0, 1.0], len(starts), p=rng.dirichlet([*np.ones(len(seen)), 0.5, 0.5]))
        expected = self.simulated.get(stratum) if measure == SUCCESS else None
        worth = 0 if expected is None else SIM_WORTH if self.checks.trusted else _UNKNOWN_WORTH
        prior = 0.5 + worth * np.array([expected or 0.0, 1 - (expected or 0.0)])
        rates = np.full(
            len(starts),
            rng.beta(*prior + np.array([seen.sum(), len(seen) - seen.sum()])) if self.assumed is None else self.assumed,
        )
        paired = part.fresh & (part.starts >= 0)
        if len(part.episodes) and paired.any() and self.assumed is None:
            # The simulator is taken to predict single trials only as far as it has so far.
            said, coming = part.episodes[part.starts[paired]], part.episodes[starts]
            for outcome in (0.0, 1.0):
                alike = part.values[paired][said == outcome]
                rates[coming == outcome] = rng.beta(*prior + np.array([alike.sum(), len(alike) - alike.sum()]))
        return (rng.random(len(starts)) < rates).astype(np.float64)
