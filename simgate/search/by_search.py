"""Explain incidents by a search in closed loop, where no replay says what happened.

The steps are to rule out what the logs contradict, search the other causes, reduce the faults to those that matter,
and confirm them on fresh seeds. That shows what can make the failure, and so never identifies a cause.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simgate.diagnosis.findings import LogDiagnosis
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.fault_specs import FaultSpec, write_faults
from simgate.scenarios.values import Choice
from simgate.search.candidate_causes import CandidateCause, causes_of_group, fault_name, merge_faults
from simgate.search.cause_search import CauseSearch, LeadingCause, everyday_faults
from simgate.search.confirmation import CauseToConfirm, Confirmer, neighbour_faults
from simgate.search.contradictions import LogLimits, calibrate_delay_meter, causes_within, limits_of_log
from simgate.search.explanation import Explanation, fault_names
from simgate.search.groups import IncidentGroup, SearchIncident
from simgate.search.healthy_episodes import healthy_signals, sensor_error_scales
from simgate.search.overlay import LogOverlay, overlay_of_episodes, overlay_of_replay
from simgate.search.reduction import PairedFailures, Reduction, reduce_faults
from simgate.search.resemblance import MAX_EXCESS, find_discrepancies
from simgate.search.runner import Faults, SearchRunner
from simgate.system.hashing import hash_value
from simgate.system.text import count

_MAX_MEDIAN_STRANGENESS = 2.0
"""Logs are unlike a search's episodes if they lie this many times further from them than those lie from each other."""
_MAX_STRANGENESS = 3 * _MAX_MEDIAN_STRANGENESS
_MIN_SUPPORT = 1 / 3
"""A log goes with a cause only if that has at least this share of the log's highest vote."""
_MAX_CAUSES = 3
"""The most causes that one group is split into."""


class SearchExplainer:
    """Searches for the causes of one group of incidents, whose logs agree in the task's parameters."""

    def __init__(
        self,
        runner: SearchRunner,
        group: IncidentGroup,
        confirmer: Confirmer,
        diagnoses: Mapping[str, LogDiagnosis],
        on_progress: Callable[[str], None],
    ) -> None:
        self._runner = runner
        self._group = group
        self._confirmer = confirmer
        self._diagnoses = diagnoses
        self._on_progress = on_progress
        self._settings = runner.workspace.settings.expand

        parameters = diagnoses[group.incidents[0].id].parameters if group.has_logs else {}
        self._circumstances = merge_faults(
            FaultSpec(PARAMETER, name, {VALUE: Choice((value,))}) for name, value in parameters.items()
        )
        causes, measured = causes_of_group(group, self._settings, sensor_error_scales(runner, group.task))
        self._causes = [cause for cause in causes if cause.spec.key not in {spec.key for spec in self._circumstances}]
        self._measured = merge_faults(measured, self._circumstances)
        self._limits = self._limits_of_logs()

    def explain(self) -> Iterator[Explanation]:
        """Yield an explanation of some of the incidents, and search again for those that it leaves."""
        for _ in range(_MAX_CAUSES):
            explanation = self._explain_some()
            ruled_out = {incident_id: limits.ruled_out for incident_id, limits in self._limits.items()}
            yield replace(explanation, ruled_out=ruled_out)
            explained_ids = {incident.id for incident in explanation.incidents}
            remaining = tuple(incident for incident in self._group.incidents if incident.id not in explained_ids)
            if not remaining:
                return
            self._group = replace(self._group, incidents=remaining)
        reason = (
            f"Their logs are unlike those of the {_MAX_CAUSES} results before. Run `simgate expand` again for them."
        )
        yield Explanation(self._group.incidents, None, reason)

    def _limits_of_logs(self) -> dict[str, LogLimits]:
        """Return what each incident's log allows, by its replay and on its face. With no log, all is allowed."""
        task = self._group.task.spec
        first_attempt = self._group.incidents[0].attempt
        if not first_attempt:
            return {incident.id: LogLimits() for incident in self._group.incidents}
        delay_meter = calibrate_delay_meter(self._runner, task, list(first_attempt.signals), self._causes)
        all_limits = {}
        for incident in self._group.incidents:
            assert incident.attempt
            limits = limits_of_log(incident.attempt, self._causes, task, delay_meter)
            ruled_out = {**limits.ruled_out, **self._diagnoses[incident.id].ruled_out}
            all_limits[incident.id] = replace(limits, ruled_out=ruled_out)
        return all_limits

    def _explain_some(self) -> Explanation:
        """Find one cause for as many of the remaining incidents as it explains."""
        group = self._group
        measured = self._measured
        all_limits = [self._limits[incident.id] for incident in group.incidents]
        causes = causes_within(self._causes, all_limits)
        run_reduction = partial(self._run_paired, purpose="reduce")

        # With no logs to compare, what was measured is taken as the cause if it is enough to provoke the failure.
        if measured and not group.has_logs:
            measured_cause = next((cause for cause in causes if cause.spec in measured), None)
            if measured_cause and self._run_paired(measured, (), purpose="measured").faults_provoke_failure():
                return self._confirm(group.incidents, measured_cause, reduce_faults(measured, run_reduction), rivals=())

        contradicted = len({cause.name for cause in self._causes} - {cause.name for cause in causes})
        if contradicted:
            self._on_progress(f"The logs rule out {count(contradicted, 'fault')}")
        lead = CauseSearch(self._runner, group, causes, measured, all_limits, self._on_progress).run()
        if lead is None:
            searched = f"{count(len(causes), 'fault')} within the plausible ranges"
            failed = " or ".join(test.phrase for test in group.mode_tests)
            reason = f"Under {searched}, {group.checkpoint.name} hardly ever {failed}."
            if contradicted:
                reason += f" The log rules out {count(contradicted, 'other fault')}."
            return Explanation(group.incidents, "unexplained", reason, overlay=self._overlay(group.incidents[0], None))

        incidents = self._incidents_explained_by(lead)
        if not incidents:
            return self._unlike_any_failure(lead)
        faults = merge_faults(measured, [lead.region])
        reduction = reduce_faults(faults, run_reduction, everyday=everyday_faults(group.task), measured=measured)
        explanation = self._confirm(incidents, lead.cause, reduction, lead.rivals)
        return replace(explanation, overlay=self._overlay(explanation.incidents[0], lead))

    def _incidents_explained_by(self, lead: LeadingCause) -> tuple[SearchIncident, ...]:
        """Return the incidents whose logs are like the cause's episodes, or all of them if they have no logs.

        Among logs that the cause explains well, one odd attempt is only bad luck, so a single log has a wider limit.
        """
        incidents = self._group.incidents
        if not self._group.has_logs:
            return incidents
        is_supported = lead.support >= _MIN_SUPPORT
        is_contradicted = np.array([bool(self._contradiction(incident, lead)) for incident in incidents])
        if is_contradicted[is_supported].sum() > is_supported.sum() / 2:  # The others passed by chance.
            return ()
        most_are_typical = is_supported.any() and np.median(lead.strangeness[is_supported]) <= _MAX_MEDIAN_STRANGENESS
        is_alike = is_supported & ~is_contradicted & (lead.strangeness <= _MAX_STRANGENESS) & most_are_typical
        return tuple(incident for incident, goes_along in zip(incidents, is_alike, strict=True) if goes_along)

    def _contradiction(self, incident: SearchIncident, lead: LeadingCause) -> str | None:
        """Return how an incident's log contradicts the leading cause, or None if it does not."""
        assert incident.attempt
        limits = self._limits[incident.id]
        name = lead.cause.name
        if not limits.allows(name, lead.region):
            return limits.ruled_out.get(name) or limits.limits[name].why
        discrepancies = find_discrepancies(incident.attempt, lead.episodes, self._group.task)
        if discrepancies and discrepancies[0].excess > MAX_EXCESS:
            return f"{discrepancies[0].description}."
        return None

    def _unlike_any_failure(self, lead: LeadingCause) -> Explanation:
        """Return as unexplained the incidents whose logs pointed to a cause that they are not like."""
        pairs = zip(self._group.incidents, lead.support, strict=True)
        incidents = tuple(incident for incident, support in pairs if support >= _MIN_SUPPORT) or self._group.incidents
        contradicted = [incident for incident in incidents if self._contradiction(incident, lead)]
        reason = f"The logs are unlike any simulated failure. The nearest are those under {lead.cause.name}"
        reason += f", but {self._contradiction(contradicted[0], lead)}" if contradicted else "."
        return Explanation(
            incidents, "unexplained", reason, overlay=self._overlay([*contradicted, *incidents][0], lead)
        )

    def _overlay(self, incident: SearchIncident, lead: LeadingCause | None) -> LogOverlay | None:
        if not incident.attempt:
            return None
        if lead is None and self._diagnoses[incident.id].signals:
            return overlay_of_replay(incident, self._diagnoses[incident.id])
        task = self._group.task
        healthy = healthy_signals(self._runner, task, self._measured)
        if lead is None:
            return overlay_of_episodes(incident, task, healthy, faulty=(), cause="")
        return overlay_of_episodes(incident, task, healthy, lead.episodes, lead.cause.name)

    def _run_paired(self, faults: Faults, fewer_faults: Faults, purpose: str) -> PairedFailures:
        """Run both sets of faults on the same seeds, with a third of the episodes that a confirmation takes."""
        both = self._runner.compare([faults, fewer_faults], purpose, self._settings.confirm_episodes // 3)
        return PairedFailures(*(self._confirmer.failed_alike(outcomes, self._group.incidents) for outcomes in both))

    def _confirm(
        self, incidents: Sequence[SearchIncident], cause: CandidateCause, reduction: Reduction, rivals: tuple[str, ...]
    ) -> Explanation:
        faults = reduction.faults
        leading_fault = next((spec for spec in faults if fault_name(spec) == cause.name), None)
        if leading_fault:
            name = cause.name
            neighbours = neighbour_faults(self._group.task.spec, [replace(cause, spec=leading_fault)], faults)
        else:  # The reduction switched the leading cause off.
            name = " and ".join(map(fault_name, faults)) or "no fault"
            neighbours = {}
            rivals = ()
        hypothesis = CauseToConfirm(
            incidents=tuple(incidents),
            name=name,
            faults=faults,
            episodes=self._settings.confirm_episodes,
            purpose=f"confirm {hash_value(write_faults(faults))}",
            neighbours=neighbours,
            circumstances=self._circumstances,
        )
        self._on_progress(f"Confirming {name} on {count(hypothesis.episodes, 'fresh seed')}")
        confirmation = self._confirmer.confirm(hypothesis)
        return Explanation(
            incidents=confirmation.incidents,
            cause="consistent" if confirmation.scenario else "unexplained",
            reason=confirmation.reason,
            confirmation=confirmation,
            faults=fault_names(hypothesis) if confirmation.scenario else (),
            rivals=rivals,
            switched_off=reduction.switched_off,
        )
