"""Turn a group of incidents into confirmed scenarios, or into the finding that nothing plausible explains them.

Each log is replayed first. Where that is conclusive, `by_replay` confirms what it found. The other incidents go to
the search in `by_search`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from simgate.diagnosis.findings import LogDiagnosis
from simgate.rollout.failure_modes import CAUSES, is_recognised
from simgate.scenarios.expansions import Expansion, ExpansionOutcome
from simgate.scenarios.log_fits import LogFit
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import SuiteEntry
from simgate.search.by_replay import CONCLUSIVE_FINDINGS, ReplayExplainer
from simgate.search.by_search import SearchExplainer
from simgate.search.candidate_causes import reachable_causes
from simgate.search.confirmation import Confirmer
from simgate.search.explanation import Explanation, stored_fit
from simgate.search.groups import IncidentGroup, SearchIncident, modes_of
from simgate.search.healthy_episodes import sensor_error_scales
from simgate.search.log_fit import diagnose_logs
from simgate.search.overlay import LogOverlay
from simgate.search.runner import SearchRunner


@dataclass(frozen=True)
class ExpansionResult:
    """What was found for some of a group's incidents, and the scenarios to propose for them."""

    expansion: Expansion
    scenarios: tuple[Scenario, ...] = ()
    """The new scenario, if there is one, and then its neighbours."""
    overlay: LogOverlay | None = None


class Expander:
    """Expands one group of incidents."""

    def __init__(
        self,
        runner: SearchRunner,
        group: IncidentGroup,
        entries: Sequence[SuiteEntry],
        on_progress: Callable[[str], None],
    ) -> None:
        """`entries` are the suite's, of which one may cover the incidents. `on_progress` is given lines to show."""
        self._runner = runner
        self._group = group
        self._confirmer = Confirmer(runner, group, entries)
        self._on_progress = on_progress
        self._episodes_recorded = runner.episodes

    def diagnose(self) -> dict[str, LogDiagnosis]:
        """Replay the logs, and return each one's diagnosis by its incident's id."""
        if not self._group.has_logs:
            return {}
        scales = sensor_error_scales(self._runner, self._group.task)
        causes = reachable_causes(self._group, self._runner.workspace.settings.expand, scales)
        return diagnose_logs(self._runner, self._group, causes, self._on_progress)

    def expand(self, diagnoses: dict[str, LogDiagnosis]) -> Iterator[ExpansionResult]:
        """Yield results until each incident has one. `diagnoses` has an entry for each incident with a log."""
        conclusive = []
        others_by_parameters = defaultdict(list)
        for incident in self._group.incidents:
            diagnosis = diagnoses.get(incident.id)
            if diagnosis and diagnosis.finding in CONCLUSIVE_FINDINGS:
                conclusive.append(incident)
            else:
                parameters = diagnosis.parameters if diagnosis else {}
                rounded = tuple((name, f"{value:.2g}") for name, value in sorted(parameters.items()))
                others_by_parameters[rounded].append(_with_comparable_log(incident))

        by_replay = ReplayExplainer(self._runner, self._group.task.spec, self._confirmer, diagnoses, self._on_progress)
        for explanation in by_replay.explain(conclusive):
            yield self._result(explanation, diagnoses)
        for incidents in others_by_parameters.values():
            group = replace(self._group, incidents=tuple(incidents))
            by_search = SearchExplainer(self._runner, group, self._confirmer, diagnoses, self._on_progress)
            for explanation in by_search.explain():
                yield self._result(explanation, diagnoses)

    def _result(self, explanation: Explanation, diagnoses: dict[str, LogDiagnosis]) -> ExpansionResult:
        """Make the record of an explanation. It counts the episodes that have run since the last one."""
        episodes = self._runner.episodes - self._episodes_recorded
        self._episodes_recorded = self._runner.episodes
        confirmation = explanation.confirmation
        scenario = confirmation.scenario if confirmation else None
        fits = _stored_fits(explanation, diagnoses)
        caveats = (*explanation.caveats, *_unrecognised_modes(explanation.incidents, self._group.task.name))
        expansion = Expansion(
            at=datetime.now(UTC),
            incidents=tuple(incident.id for incident in explanation.incidents),
            modes=modes_of(explanation.incidents),
            checkpoint_sha256=self._group.checkpoint.sha256,
            outcome=_outcome_of(explanation),
            reason=explanation.reason,
            cause=explanation.cause,
            faults=explanation.faults,
            fit=fits[0] if fits else None,
            merged_fits=tuple(fits[1:]),
            caveats=caveats,
            scenario=scenario.id if scenario else None,
            conditions=scenario.conditions if scenario else None,
            reproduction=confirmation.reproduction if confirmation else None,
            rivals=explanation.rivals,
            switched_off=explanation.switched_off,
            episodes=episodes,
        )
        return ExpansionResult(expansion, confirmation.proposals if confirmation else (), explanation.overlay)


def _with_comparable_log(incident: SearchIncident) -> SearchIncident:
    """Drop the log of an incident whose mode names a cause. It may end where the cause began, before any failure."""
    return replace(incident, attempt=None) if incident.mode in CAUSES else incident


def _outcome_of(explanation: Explanation) -> ExpansionOutcome:
    if explanation.confirmation:
        return explanation.confirmation.outcome
    return "not_reproduced" if explanation.cause else "not_searched"


def _stored_fits(explanation: Explanation, diagnoses: dict[str, LogDiagnosis]) -> list[LogFit]:
    """Return the fit of each log. Only the first has what it rules out, which is long."""
    fits: list[LogFit] = []
    for incident in explanation.incidents:
        if incident.id in diagnoses:
            diagnosis = diagnoses[incident.id]
            ruled_out = explanation.ruled_out.get(incident.id, diagnosis.ruled_out)
            fits.append(stored_fit(incident.id, diagnosis, {} if fits else ruled_out))
    return fits


def _unrecognised_modes(incidents: Sequence[SearchIncident], task: str) -> list[str]:
    """Return a caveat for each of the incidents' modes that no monitor can tell from another failure."""
    modes = dict.fromkeys(
        incident.mode for incident in incidents if not is_recognised(incident.mode, incident.mode_test)
    )
    return [
        f"No monitor of {task} can tell '{mode}' from another failure, so it may not be the same failure. "
        "Declare it under the task's `failure_modes`."
        for mode in modes
    ]
