"""Explain the incidents whose replayed logs depart from the model: by the cause that fits, or as unexplained."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.diagnosis.findings import FittedCause, LogDiagnosis
from simgate.search.confirmation import MIN_COVERING_RATE, Confirmation, Confirmer, Hypothesis, neighbour_faults
from simgate.search.explanation import Explanation, fault_names
from simgate.search.fitted_causes import FittedRanges, are_alike, ranges_around, show_the_same
from simgate.search.groups import SearchIncident
from simgate.search.overlay import overlay_of_replay
from simgate.search.runner import SearchRunner
from simgate.system.text import count, short_list
from simgate.tasks.spec import TaskSpec

CONCLUSIVE_FINDINGS = ("fits", "ambiguous", "nothing_fits")

_CONFIRMING_SHARE = 0.25
"""The log is the evidence for a fitted cause, so it needs only this share of `expand.confirm_episodes`."""
_MIN_CONFIRMING_EPISODES = 16
_LADDER = (1.5, 2.25, 3.5)
"""How many times as harsh a fault is made, in turn, if it seldom fails at its fitted values."""
_MAX_CAUSES_TRIED = 3
"""How many of the causes that fit a log equally well are tried, until one makes the failure."""

_Incidents = tuple[SearchIncident, ...]


@dataclass(frozen=True)
class _Trial:
    """A fitted cause, and how it did in closed loop."""

    hypothesis: Hypothesis
    confirmation: Confirmation
    factor: float = 1.0
    """How many times as harsh as the fitted values its range reaches."""


@dataclass(frozen=True)
class ReplayExplainer:
    """Confirms in closed loop what the replays of a group's logs have found."""

    runner: SearchRunner
    task: TaskSpec
    confirmer: Confirmer
    diagnoses: Mapping[str, LogDiagnosis]
    on_progress: Callable[[str], None]

    def explain(self, incidents: Sequence[SearchIncident]) -> Iterator[Explanation]:
        """Yield an explanation for each set of incidents whose logs show the same. Their findings are conclusive."""
        remaining = list(incidents)
        while remaining:
            first = remaining[0]
            if self.diagnoses[first.id].finding == "nothing_fits":
                explanation = Explanation((first,), "unexplained", _why_unexplained(self.diagnoses[first.id]))
            else:
                explanation = self._explain_by_fit(self._showing_the_same(remaining))
            drawn = explanation.incidents[0]
            yield replace(explanation, overlay=overlay_of_replay(drawn, self.diagnoses[drawn.id]))
            explained_ids = {incident.id for incident in explanation.incidents}
            remaining = [incident for incident in remaining if incident.id not in explained_ids]

    def _showing_the_same(self, incidents: Sequence[SearchIncident]) -> _Incidents:
        """Return the first incident, and each other one whose log shows the same as those of all taken so far."""
        alike = [incidents[0]]
        for incident in incidents[1:]:
            if all(show_the_same(self.diagnoses[incident.id], self.diagnoses[other.id]) for other in alike):
                alike.append(incident)
        return tuple(alike)

    def _explain_by_fit(self, incidents: _Incidents) -> Explanation:
        diagnosis = self.diagnoses[incidents[0].id]
        is_unrivalled = diagnosis.finding == "fits"
        trials = []
        for fits in self._shared_fits(incidents)[: 1 if is_unrivalled else _MAX_CAUSES_TRIED]:
            trials.append(self._try_in_closed_loop(incidents, fits, is_unrivalled))
            if trials[-1].confirmation.scenario:
                break
        trial = trials[-1]
        confirmation = trial.confirmation
        if not confirmation.scenario:
            reason = _why_unconfirmed(diagnosis, trials[0])
            return Explanation(incidents, "unexplained", reason, trials[0].confirmation)

        names = [cause.name for incident in confirmation.incidents for cause in _fitting(self.diagnoses[incident.id])]
        caveats = []
        if trial.factor > 1:
            caveats.append(
                f"At the fitted values the failure is rare, so the scenario reaches {trial.factor:g} times as harsh."
            )
        return Explanation(
            incidents=confirmation.incidents,
            cause="identified" if is_unrivalled else "consistent",
            reason=f"{self.diagnoses[confirmation.incidents[0].id].reason} {confirmation.reason}",
            confirmation=confirmation,
            faults=fault_names(trial.hypothesis),
            rivals=tuple(name for name in dict.fromkeys(names) if name != trial.hypothesis.name),
            caveats=tuple(caveats),
        )

    def _shared_fits(self, incidents: _Incidents) -> list[list[FittedCause]]:
        """Return, for each cause that fits all of these logs at like values, its fit to each. The best is first."""
        shared = []
        for cause in _fitting(self.diagnoses[incidents[0].id]):
            matches = [
                next((other for other in _fitting(self.diagnoses[incident.id]) if are_alike(cause, other)), None)
                for incident in incidents
            ]
            if all(matches):
                shared.append([match for match in matches if match])
        return shared

    def _try_in_closed_loop(self, incidents: _Incidents, fits: Sequence[FittedCause], is_unrivalled: bool) -> _Trial:
        """Confirm the fitted values. If they seldom fail, confirm the mildest rung of the ladder that often does."""
        confirm_episodes = self.runner.workspace.settings.expand.confirm_episodes
        episodes = max(round(_CONFIRMING_SHARE * confirm_episodes), _MIN_CONFIRMING_EPISODES)
        fitted = ranges_around(fits, [self.diagnoses[incident.id].parameters for incident in incidents], self.task)

        def confirm(ranges: FittedRanges, factor: float) -> _Trial:
            hypothesis = Hypothesis(
                incidents=incidents,
                name=fits[0].name,
                faults=ranges.faults,
                episodes=episodes,
                purpose="confirm a fit",  # All fits share these seeds, and so their episodes with no fault.
                neighbours=neighbour_faults(self.task, ranges.scalable, ranges.faults),
                circumstances=ranges.circumstances,
                is_identified=is_unrivalled,
            )
            return _Trial(hypothesis, self.confirmer.confirm(hypothesis), factor)

        self.on_progress(f"Confirming {fits[0].name} on {count(episodes, 'fresh seed')}")
        at_fitted_values = confirm(fitted, factor=1.0)
        if at_fitted_values.confirmation.scenario or not fitted.scalable:
            return at_fitted_values
        for factor in _LADDER:
            self.on_progress(f"It seldom fails there. Trying it up to {factor:g} times as harsh")
            harsher = fitted.reaching_harsher(self.task, factor)
            [outcomes] = self.runner.compare([harsher.faults], "ladder", episodes // 2)
            if sum(self.confirmer.failed_alike(outcomes, incidents)) > MIN_COVERING_RATE * len(outcomes):
                trial = confirm(harsher, factor)
                if trial.confirmation.scenario:
                    return trial
        return replace(at_fitted_values, factor=_LADDER[-1])


def _fitting(diagnosis: LogDiagnosis) -> list[FittedCause]:
    """Return the causes that fit a log, the best first."""
    return [diagnosis.best, *diagnosis.rivals] if diagnosis.best else []


def _why_unexplained(diagnosis: LogDiagnosis) -> str:
    """Return the replay's reason, with the time and the place of the departure unless it has those already."""
    departure = diagnosis.departure
    if not departure:
        return diagnosis.reason
    places = departure.joints or departure.signals
    if places and places[0] in diagnosis.reason:
        return diagnosis.reason
    where = f", in {short_list(list(places), 4)}" if places else ""
    return f"{diagnosis.reason} The robot departs from the model at {departure.time_s:.2f} s{where}."


def _why_unconfirmed(diagnosis: LogDiagnosis, trial: _Trial) -> str:
    reproduction = trial.confirmation.reproduction
    harsher = f" Nor does it at up to {trial.factor:g} times as harsh." if trial.factor > 1 else ""
    return (
        f"{diagnosis.reason} But {trial.hypothesis.name} does not account for the failure: {reproduction.checkpoint} "
        f"failed that way in {reproduction.reproduced} of {reproduction.episodes} episodes, and in "
        f"{reproduction.nominal} with no fault.{harsher}"
    )
