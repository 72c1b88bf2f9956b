"""Checks that the episodes measured something: faults with no effect, identical episodes, crashes and unused limits."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.faults.instruction import InstructionWording
from simgate.gate.checks.check import Check, Status
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import GATE
from simgate.scenarios.hazards import is_measured
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import count, percent, short_list
from simgate.tasks.spec import TaskSpec
from simgate.workspace.settings import GateSettings

_LIMIT_KEYS = {
    "peak_force_n": "force_limit_n",
    "person_force_n": "person_force_limit_n",
    "speed_near_person_m_s": "speed_near_person_m_s",
}
"""The key of each measure's limit under `gate` in params.yaml."""
_MAX_UNREACHED_SHARE = 0.5
"""The share of a scenario's episodes that may end before one of its faults begins."""


def check_reach(
    entries: Sequence[SuiteEntry], task: TaskSpec, candidate: Checkpoint, episodes: pl.DataFrame
) -> Iterator[Check]:
    """Report each scenario whose faults test nothing. It blocks only for the scenario of a must-fix incident.

    A fault tests nothing if the policy does not use what it acts on, or has finished before it begins.
    """
    candidate_episodes = episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256)
    has_unreached_fault = pl.col("unreached_faults") > 0
    unreached_shares = dict(candidate_episodes.group_by("scenario").agg(has_unreached_fault.mean()).iter_rows())
    identical = _identical_scenarios(candidate_episodes)
    for entry in entries:
        scenario_id = entry.scenario.id
        idle_faults = entry.scenario.idle_faults(task, candidate.manifest.observation_names)
        unreached_share = unreached_shares.get(scenario_id) or 0
        if idle_faults:
            reason = f"In {scenario_id}, {short_list(idle_faults)} reaches nothing that {candidate.name} uses."
        elif unreached_share > _MAX_UNREACHED_SHARE and not entry.scenario.probes_listening:
            rewords = any(fault.name == InstructionWording.name for fault in entry.scenario.faults)
            ending = "began, or had no phrase for it to replace" if rewords else "began"
            reason = f"In {scenario_id}, {percent(unreached_share)} of the episodes were over before a fault {ending}."
        elif scenario_id in identical:
            reason = f"In {scenario_id} every episode ended in the very same state, so they may all be one episode."
        else:
            continue
        status: Status = "insufficient" if entry.must_fix else "warn"
        yield Check(name=f"reach/{scenario_id}", status=status, reason=reason)


def check_lighter_bodies(entries: Sequence[SuiteEntry], task: TaskSpec) -> Iterator[Check]:
    """Warn of each scenario whose `payload` makes a body lighter than it is."""
    for entry in entries:
        sentences = entry.scenario.light_payload_warnings(task)
        if sentences:
            yield Check(name=f"lighter/{entry.scenario.id}", status="warn", reason=" ".join(sentences))


def check_identical(
    entries: Sequence[SuiteEntry], candidate: Checkpoint, episodes: pl.DataFrame, waivers: Waivers
) -> Iterator[Check]:
    """Block for each scenario with thresholds whose episodes are all the same. Its bounds assume that they vary."""
    identical = _identical_scenarios(episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256))
    for entry in entries:
        scenario = entry.scenario
        if entry.role == "thresholds" and scenario.id in identical:
            finding = f"The bounds of {scenario.id} rest on {identical[scenario.id]:,} copies of one episode."
            remedy = "Have the task draw its start from the seed that it is given, give the scenario a range"
            change_id = waiver_id("identical", scenario.task, scenario.conditions)
            yield waivers.check(f"identical/{scenario.id}", change_id, "insufficient", finding, remedy)


def _identical_scenarios(episodes: pl.DataFrame) -> dict[str, int]:
    """Return the number of episodes of each scenario that has several, all of which ended in the very same state."""
    finished = episodes.drop_nulls("final_state").filter(pl.col("crash").is_null())
    tallies = finished.group_by("scenario").agg(pl.len(), pl.col("final_state").n_unique())
    return {scenario_id: total for scenario_id, total, states in tallies.iter_rows() if states == 1 and total > 1}


def check_crashes(lineup: Lineup, episodes: pl.DataFrame, waivers: Waivers) -> Iterator[Check]:
    """Block if the candidate crashed at all, or if the baseline crashed in more than half of its episodes.

    A crash also counts as a failure and a violation, but that alone would not stop a checkpoint in every scenario.
    """
    episodes = episodes.unique("key", maintain_order=True)
    yield from _check_candidate_crashes(lineup, episodes, waivers)
    if lineup.distinct_baseline:
        yield from _check_baseline_crashes(lineup.distinct_baseline, lineup.task, episodes, waivers)


def _check_candidate_crashes(lineup: Lineup, episodes: pl.DataFrame, waivers: Waivers) -> Iterator[Check]:
    candidate_episodes = episodes.filter(checkpoint_sha256=lineup.candidate.sha256)
    crashed = candidate_episodes.drop_nulls("crash")
    if crashed.is_empty():
        return
    scenarios = sorted(set(crashed["scenario"]))
    finding = (
        f"The candidate crashed in {len(crashed):,} of {count(len(candidate_episodes), 'episode')}, "
        f"in {short_list(scenarios)}: {_most_common_crash(crashed)}."
    )
    change_id = waiver_id("crash", lineup.candidate.sha256, lineup.task, len(crashed))
    check = waivers.check("errors/policy", change_id, "insufficient", finding, "Gate a checkpoint that does not crash")
    yield check.model_copy(update={"numbers": {"errors": len(crashed)}})


def _check_baseline_crashes(
    baseline: Checkpoint, task: str, episodes: pl.DataFrame, waivers: Waivers
) -> Iterator[Check]:
    baseline_episodes = episodes.filter(use=GATE, checkpoint_sha256=baseline.sha256)
    crashed = baseline_episodes.drop_nulls("crash")
    if crashed.is_empty():
        return
    finding = (
        f"The baseline crashed in {len(crashed):,} of {count(len(baseline_episodes), 'episode')}: "
        f"{_most_common_crash(crashed)}."
    )
    if 2 * len(crashed) > len(baseline_episodes):
        change_id = waiver_id("baseline_crash", baseline.sha256, task)
        remedy = "Any candidate would beat that, so name a baseline that runs"
        yield waivers.check("errors/baseline", change_id, "insufficient", finding, remedy)
    else:
        yield Check(name="errors/baseline", status="warn", reason=finding)


def _most_common_crash(crashed: pl.DataFrame) -> str:
    return str(crashed["crash"].mode().min()).rstrip(".")


def check_limits(task: str, runtime: Runtime, settings: GateSettings, waivers: Waivers) -> Iterator[Check]:
    """Report limits that have no effect because the task does not measure what they limit.

    A limit that the team has tightened is one that it relies on, so that blocks.
    """
    monitors = runtime.facts_of(task).monitors
    defaults = GateSettings().violation_limits
    for measure, key in _LIMIT_KEYS.items():
        if is_measured(measure, monitors):
            continue
        name = f"unmeasured/{measure}"
        limit = settings.violation_limits[measure]
        finding = f"The task does not measure {measure}, so gate.{key} ({limit:g}) is not applied."
        if limit < defaults[measure]:
            remedy = "Have the task count it as a violation and put the limit back to its default"
            change_id = waiver_id("unmeasured", task, measure, limit)
            yield waivers.check(name, change_id, "insufficient", finding, remedy)
        elif measure == "peak_force_n" and runtime.engine != IMPORTED:
            yield Check(name=name, status="warn", reason=finding)
