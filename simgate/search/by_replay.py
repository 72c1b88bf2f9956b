"""Explain the incidents whose replayed logs depart from the model: by the cause that fits, or as unexplained."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.diagnosis.findings import FittedCause, LogDiagnosis
from simgate.search.candidate_causes import fault_name, merge_faults
from simgate.search.confirmation import MIN_COVERING_RATE, CauseToConfirm, Confirmation, Confirmer, neighbour_faults
from simgate.search.explanation import Explanation, fault_names
from simgate.search.fitted_causes import FittedRanges, are_alike, ranges_around, show_the_same
from simgate.search.groups import SearchIncident
from simgate.search.overlay import overlay_of_replay
from simgate.search.reduction import CONFIDENCE, PairedFailures, reduce_faults
from simgate.search.runner import Faults, SearchRunner
from simgate.stats.binomial import sign_test
from simgate.system.text import count, short_list
from simgate.tasks.spec import TaskSpec

CONCLUSIVE_FINDINGS = ("fits", "ambiguous", "nothing_fits")

_CONFIRMING_SHARE = 0.25
"""The log is the evidence for a fitted cause, so it needs only this share of `expand.confirm_episodes`."""
_MIN_CONFIRMING_EPISODES = 16
_LADDER = (1.5, 2.25, 3.5)
"""How many times as harsh a fault is made, in turn, if it seldom fails at its fitted values."""
_LEAST_HEALTHY_S = 0.5
"""A fault is seen to begin if the robot follows its model for this long before it."""
_MAX_CAUSES_TRIED = 3
"""How many of the causes that fit a log equally well are tried, until one makes the failure."""

_Incidents = tuple[SearchIncident, ...]


@dataclass(frozen=True)
class _Trial:
    """A fitted cause, and how it did in closed loop."""

    hypothesis: CauseToConfirm
    confirmation: Confirmation
    switched_off: tuple[str, ...]
    caveat: str
    """How it differs from the fitted values, if it does."""


@dataclass(frozen=True)
class _Rung:
    """Ranges that are harsher than the fitted ones, and how they are tested."""

    ranges: FittedRanges
    description: str
    probe_episodes: int
    least_rate: float
    """They are confirmed only if more than this share of the probe's episodes fail."""
    confirm_episodes: int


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
            return _without_scenario(incidents, diagnosis, trials[0])

        names = [cause.name for incident in confirmation.incidents for cause in _fitting(self.diagnoses[incident.id])]
        rivals = [name for name in dict.fromkeys(names) if name not in (trial.hypothesis.name, *trial.switched_off)]
        return Explanation(
            incidents=confirmation.incidents,
            cause="identified" if is_unrivalled else "consistent",
            reason=f"{self.diagnoses[confirmation.incidents[0].id].reason} {confirmation.reason}",
            confirmation=confirmation,
            faults=fault_names(trial.hypothesis),
            rivals=tuple(rivals),
            switched_off=trial.switched_off,
            caveats=(trial.caveat,) if trial.caveat else (),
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
        all_fitted = ranges_around(fits, [self.diagnoses[incident.id].parameters for incident in incidents], self.task)
        fitted = self._without_bystanders(all_fitted, incidents)
        switched_off = tuple(fault_name(spec) for spec in all_fitted.causal if spec not in fitted.causal)

        def confirm(ranges: FittedRanges, episodes: int, caveat: str = "") -> _Trial:
            hypothesis = CauseToConfirm(
                incidents=incidents,
                name=fault_name(ranges.causal[0]) if switched_off else fits[0].name,
                faults=ranges.faults,
                episodes=episodes,
                purpose="confirm a fit",  # All fits share these seeds, and so their episodes with no fault.
                neighbours=neighbour_faults(self.task, ranges.scalable, ranges.faults),
                circumstances=ranges.circumstances,
                is_identified=is_unrivalled,
            )
            self.on_progress(f"Confirming {hypothesis.name} on {count(episodes, 'fresh seed')}")
            return _Trial(hypothesis, self.confirmer.confirm(hypothesis), switched_off, caveat)

        trial = confirm(fitted, self._episodes)
        if trial.confirmation.scenario:
            return trial
        for rung in self._ladder(fitted):
            self.on_progress(f"It seldom fails there. Trying it {rung.description}")
            [outcomes] = self.runner.compare([rung.ranges.faults], "ladder", rung.probe_episodes)
            if sum(self.confirmer.failed_alike(outcomes, incidents)) > rung.least_rate * len(outcomes):
                caveat = (
                    f"At the fitted values the failure is rare, so it was confirmed with the fault {rung.description}."
                )
                trial = confirm(rung.ranges, rung.confirm_episodes, caveat)
                if trial.confirmation.scenario:
                    break
        return trial

    @property
    def _episodes(self) -> int:
        """How many episodes confirm a fit."""
        confirm_episodes = self.runner.workspace.settings.expand.confirm_episodes
        return max(round(_CONFIRMING_SHARE * confirm_episodes), _MIN_CONFIRMING_EPISODES)

    def _ladder(self, fitted: FittedRanges) -> Iterator[_Rung]:
        """Yield ever harsher ranges. The last is for a failure that stays rare, and so takes more episodes."""
        episodes = self._episodes
        for factor in _LADDER if fitted.scalable else ():
            ranges = fitted.harsher(self.task, 1.0, factor)
            yield _Rung(ranges, f"up to {factor:g} times as harsh", episodes // 2, MIN_COVERING_RATE, episodes)

        # No real robot is as prompt as its model, and that can decide whether it recovers.
        harshest = fitted.harsher(self.task, _LADDER[-1], _LADDER[-1]).with_everyday_delay(self.task)
        harshness = f"{_LADDER[-1]:g} times as harsh" if fitted.scalable else "as it was fitted"
        delay = ", with commands up to one tick late" if harshest.circumstances != fitted.circumstances else ""
        all_episodes = self.runner.workspace.settings.expand.confirm_episodes
        yield _Rung(harshest, harshness + delay, episodes, 0.0, all_episodes)

    def _without_bystanders(self, fitted: FittedRanges, incidents: _Incidents) -> FittedRanges:
        """Leave out the faults that a log shows, and that the failure does not need. The cause is tested last."""
        if len(fitted.causal) == 1:
            return fitted

        def run_paired(faults: Faults, fewer_faults: Faults) -> PairedFailures:
            fault_sets = [merge_faults(fitted.circumstances, specs) for specs in (faults, fewer_faults)]
            both = self.runner.compare(fault_sets, "reduce a fit", self._episodes // 2)
            return PairedFailures(*(self.confirmer.failed_alike(outcomes, incidents) for outcomes in both))

        self.on_progress(f"Switching off each of the {len(fitted.causal)} faults that the log shows")
        needed = reduce_faults(fitted.causal[::-1], run_paired).faults
        # None is needed if they hardly ever fail. The ladder then starts from all of them.
        return fitted.keeping(needed, self.task) if needed else fitted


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


def _without_scenario(incidents: _Incidents, diagnosis: LogDiagnosis, trial: _Trial) -> Explanation:
    """Explain incidents whose fitted cause makes the failure too seldom for a scenario, or not at all.

    An unrivalled cause is still identified if it makes the failure more often than chance, or if the log shows it to
    begin. One that was always there may be a harmless trait of the robot. With no scenario, neither covers anything.
    """
    confirmation = trial.confirmation
    reproduction = confirmation.reproduction
    counts = (
        f"{reproduction.checkpoint} failed that way in {reproduction.reproduced} of {reproduction.episodes} episodes, "
        f"and in {reproduction.nominal} with no fault"
    )
    is_provoked = sign_test(reproduction.reproduced, reproduction.nominal) < 1 - CONFIDENCE
    has_begun = bool(diagnosis.departure and diagnosis.departure.time_s >= _LEAST_HEALTHY_S)
    if trial.hypothesis.is_identified and (is_provoked or has_begun):
        how_often = "but too seldom for a scenario to test it"
        outcome = f"It makes the same failure, {how_often}" if is_provoked else "The simulated robot withstands it"
        reason = f"{diagnosis.reason} {outcome}: {counts}."
        faults = fault_names(trial.hypothesis)
        caveats = (trial.caveat,) if trial.caveat else ()
        return Explanation(incidents, "identified", reason, confirmation, faults=faults, caveats=caveats)
    reason = (
        f"{diagnosis.reason} But {trial.hypothesis.name} does not account for the failure, even at harsher values: "
        f"{counts}."
    )
    return Explanation(incidents, "unexplained", reason, confirmation)
