"""Rank the categories of sim-to-real gap, to suggest which to fix first. This weighs clues, and proves nothing.

The clues come from the strata, from how trials fail, from the fleet's incidents and from identified parameters.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from simgate.faults.catalogue import FAULTS
from simgate.fleet.triage.modes import MODES, UNCLASSIFIED
from simgate.gate.trial_series import usable_trials
from simgate.gate.validity.records import GapCandidate, GapClue, GapRanking, StratumResult, TaskValidity, Validity
from simgate.identification.pins import fleet_estimates
from simgate.identification.records import WIDE_RANGES, JointFit, RobotFit
from simgate.rollout.failure_modes import CAUSES, SYMPTOMS, FailureModeTest, find_failure_mode_test, recognised_modes
from simgate.rollout.loop.monitors import Outcome
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.stats.binomial import lower_bound, upper_bound
from simgate.system.text import count, percent, percentage_points, short_list
from simgate.tasks.registry import Specs
from simgate.tasks.spec import BEHAVIOUR_MODES, TaskSpec
from simgate.workspace.settings import GateSettings

_TAIL_PROBABILITY = 0.025
"""The chance of a false clue on each side. The strata share it, and so do the failure modes."""
_MIN_EXPLAINED_SHARE = 1 / 3
"""To be named first, a category must explain this share of the gap."""
_MIN_LEAD = 1.25
"""To be named first, a category must also lead the next by this factor."""
_SYMPTOM_WEIGHT = 0.25
"""The weight of a clue that says what happened, and not why. A symptom has many causes, so alone it names none."""
_INCIDENTS_FOR_FULL_WEIGHT = 5
_UNTESTED_INCIDENT_WEIGHT = 0.5
"""The weight of an incident whose cause only triage has named, against 1 for a cause that `expand` has tested."""
_WELL_FITTED = 0.995
"""The share of a joint's motion that its fit must explain. Below that, the parameters absorb what the model lacks."""
_MAX_GAIN_ERROR = 0.005
"""A joint's offset is a clue only if its gain is this close to 1."""
_HEALTHY_SHARE = 0.1
"""Any healthy robot may be off by this share of the widest range that is assumed of a robot."""
_IDEAL = {"delay_s": 0.0, "time_constant_s": 0.0, "gain": 1.0, "offset": 0.0, "backlash": 0.0, "noise": 0.0}

_Clues = Iterator[tuple[str, GapClue]]
"""Clues, each with its category."""


@dataclass(frozen=True)
class GapEvidence:
    """Everything that clues are drawn from."""

    suite: Suite
    episodes: pl.DataFrame
    trials: pl.DataFrame
    failures: pl.DataFrame
    """The failure mode and its category for each failed trial, by the trial's id."""
    incidents: pl.DataFrame
    robots: Sequence[RobotFit]
    settings: GateSettings
    specs: Specs


class _StratumGap(NamedTuple):
    mean: float
    """The mean of sim minus real, over the checkpoints."""
    standard_error: float


def with_gap_rankings(validity: Validity, sources: GapEvidence) -> Validity:
    """Return a copy in which each task that has real trials has a ranking of its gaps."""
    tasks = []
    for task in validity.tasks:
        if task.compared:
            task = task.model_copy(update={"gaps": _rank_gaps(task, sources)})
        tasks.append(task)
    return validity.model_copy(update={"tasks": tuple(tasks)})


def _rank_gaps(validity: TaskValidity, sources: GapEvidence) -> GapRanking:
    cells_by_stratum = defaultdict(list)
    for cell in validity.compared:
        cells_by_stratum[cell.stratum].append(cell)
    gaps = {stratum: _stratum_gap(cells) for stratum, cells in cells_by_stratum.items()}
    mean_gap = float(np.mean([abs(gap.mean) for gap in gaps.values()]))
    critical_z = NormalDist().inv_cdf(1 - _TAIL_PROBABILITY / len(gaps))
    differing = [stratum for stratum, gap in gaps.items() if abs(gap.mean) > critical_z * gap.standard_error]

    faults_by_stratum: dict[str, list[FaultSpec]] = defaultdict(list)
    for entry in sources.suite.of_task(validity.task):
        faults_by_stratum[entry.scenario.mirrors or ""] += entry.scenario.fault_specs
    modelled = [spec for stratum in gaps for spec in faults_by_stratum[stratum]]

    task = sources.specs[validity.task]
    clues = [
        *_stratum_clues(task, gaps, differing, faults_by_stratum, critical_z),
        *_failure_mode_clues(validity.task, sources),
        *_incident_clues(validity.task, sources, modelled, mean_gap),
        *_parameter_clues(task, sources.robots, modelled, mean_gap),
    ]
    ranked = _rank_categories(clues)
    first, reason = _conclude(ranked, differing, mean_gap)
    return GapRanking(ranked=tuple(ranked), first=first, reason=reason)


def _rank_categories(clues: Sequence[tuple[str, GapClue]]) -> list[GapCandidate]:
    """Group the clues by category. Categories, and the clues of each, come heaviest first."""
    by_category = defaultdict(list)
    for category, clue in clues:
        if category != UNCLASSIFIED:
            by_category[category].append(clue)
    candidates = []
    for category, category_clues in by_category.items():
        weight = sum(clue.weight for clue in category_clues)
        heaviest_first = sorted(category_clues, key=lambda clue: -clue.weight)
        candidates.append(GapCandidate(category=category, weight=weight, clues=tuple(heaviest_first)))
    return sorted(candidates, key=lambda candidate: (-candidate.weight, candidate.category))


def _conclude(ranked: Sequence[GapCandidate], differing: list[str], mean_gap: float) -> tuple[str | None, str]:
    """Return the category to fix first, or None if the data cannot tell, and the reason."""
    if not differing:
        why = "in no stratum do the simulator and the trials differ by more than chance"
        return None, f"The data cannot tell which gap to fix: {why}."
    where = f"The simulator and the trials differ in {short_list(differing)}"
    causal_clues = [clue for clue in ranked[0].clues if clue.source != "symptom"] if ranked else []
    explained = sum(clue.weight for clue in causal_clues)
    if not ranked or explained < _MIN_EXPLAINED_SHARE * mean_gap:
        return None, f"{where}, and the data cannot tell why. Ingest robot logs, and run `simgate expand`."
    leader = ranked[0]
    contenders = [candidate.category for candidate in ranked if candidate.weight * _MIN_LEAD >= leader.weight]
    if len(contenders) > 1:
        alternatives = " from ".join(contenders)
        return None, f"{where}, and the data cannot tell {alternatives} as the cause."
    return leader.category, f"{where}. Fix {leader.category} first: {causal_clues[0].text}."


def _stratum_gap(cells: Sequence[StratumResult]) -> _StratumGap:
    """Return the gap in one stratum, with its standard error by the method of Agresti and Caffo."""
    # Both have the shape (2, checkpoints), with the simulator in row 0 and the trials in row 1.
    totals, counts = np.array([(cell.sim, cell.real) for cell in cells]).T
    smoothed = (totals + 1 / len(cells)) / (counts + 2 / len(cells))
    standard_error = np.sqrt((smoothed * (1 - smoothed) / counts).sum()) / len(cells)
    mean = np.mean(totals[0] / counts[0] - totals[1] / counts[1])
    return _StratumGap(float(mean), float(standard_error))


def _stratum_clues(
    task: TaskSpec,
    gaps: Mapping[str, _StratumGap],
    differing: list[str],
    faults_by_stratum: Mapping[str, list[FaultSpec]],
    critical_z: float,
) -> _Clues:
    """Point to the faults of each stratum whose gap is significantly larger than that of the stratum with no fault."""
    plain_gaps = [gap for stratum, gap in gaps.items() if not faults_by_stratum[stratum]]
    plain = plain_gaps[0] if plain_gaps else _StratumGap(0.0, 0.0)
    for stratum in differing:
        gap = gaps[stratum]
        faults = faults_by_stratum[stratum]
        categories = sorted({task.faults[spec.name].category for spec in faults})
        excess = abs(gap.mean - plain.mean)
        is_significant = excess > critical_z * np.hypot(gap.standard_error, plain.standard_error)
        if abs(gap.mean) > abs(plain.mean) and is_significant:
            direction = "optimistic" if gap.mean > 0 else "pessimistic"
            fault_names = short_list([spec.name for spec in faults])
            text = (
                f"the simulator is {percentage_points(abs(gap.mean))} too {direction} in {stratum}, "
                f"which it models by {fault_names}"
            )
            for category in categories:
                yield category, GapClue(source="stratum", weight=excess / len(gaps) / len(categories), text=text)


def _failure_mode_clues(task: str, sources: GapEvidence) -> _Clues:
    """Point to each failure mode that is shown to be over twice as common in trials as in episodes, or the reverse."""
    trials, episodes = _comparable_trials_and_episodes(task, sources)
    coded = trials.join(sources.failures, on="id").filter(pl.col("mode") != UNCLASSIFIED)
    failed_trials = trials.filter(~pl.col("success"))
    if episodes["progress"].has_nulls():  # An imported episode does not say how it failed.
        return
    if trials.is_empty() or (coded.is_empty() and not failed_trials.is_empty()):
        return
    # The failures that have no code are taken to be like those that have one.
    effective_trials = len(trials) * len(coded) / len(failed_trials) if len(coded) else len(trials)

    groups = _group_failures(coded, sources.specs[task])
    symptoms = [key for key in groups if isinstance(key, FailureModeTest)]
    episode_counts = _count_symptoms(episodes, symptoms, sources.settings)
    confidence = 1 - _TAIL_PROBABILITY / max(len(groups), 1)
    for key, failures in groups.items():
        in_trials = (len(failures), effective_trials)
        in_episodes = (episode_counts[key], len(episodes))
        trial_share = len(failures) / effective_trials
        episode_share = episode_counts[key] / len(episodes)
        rarer, commoner = sorted((in_trials, in_episodes), key=lambda tally: tally[0] / tally[1])
        if lower_bound(*commoner, confidence) > 2 * upper_bound(*rarer, confidence):
            mode = failures[0][0] if failures else next(name for name in SYMPTOMS if SYMPTOMS[name] is key)
            text = f"{mode} ends {percent(trial_share)} of the trials and {percent(episode_share)} of the episodes"
            categories = [category for _, category in failures] or [MODES[mode].category]
            yield from _split_among_categories(mode, categories, abs(trial_share - episode_share), text)


def _comparable_trials_and_episodes(task: str, sources: GapEvidence) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the trials and the episodes of those checkpoints and strata that have both."""
    stratum_of = {entry.scenario.id: entry.scenario.mirrors or "" for entry in sources.suite.entries}
    episodes = sources.episodes.filter(use=CORRELATION, task=task).drop_nulls("success")
    episodes = episodes.with_columns(stratum=pl.col("scenario").replace(stratum_of))
    cell = ["checkpoint_sha256", "stratum"]
    trials = usable_trials(sources.trials, task).drop_nulls("success").join(episodes, on=cell, how="semi")
    return trials, episodes.join(trials, on=cell, how="semi")


def _group_failures(coded: pl.DataFrame, task: TaskSpec) -> dict[FailureModeTest | str, list[tuple[str, str]]]:
    """Group the (mode, category) of each failed trial by the test for its symptom, or by its mode if it is no symptom.

    Every symptom that the task can detect has a group, even an empty one. Trials with other symptoms are left out.
    """
    groups: dict[FailureModeTest | str, list[tuple[str, str]]] = {}
    for mode, symptom in SYMPTOMS.items():
        if find_failure_mode_test(mode, task) is symptom:
            groups[symptom] = []
    for mode, category in coded.select("mode", "category").sort("mode", "category").iter_rows():
        test = find_failure_mode_test(mode, task)
        if test and mode in BEHAVIOUR_MODES and mode in recognised_modes(task):
            groups.setdefault(test, []).append((mode, category))
        elif mode not in SYMPTOMS:
            groups.setdefault(mode, []).append((mode, category))
        elif SYMPTOMS[mode] in groups:
            groups[SYMPTOMS[mode]].append((mode, category))
    return groups


def _count_symptoms(
    episodes: pl.DataFrame, symptoms: Sequence[FailureModeTest], settings: GateSettings
) -> Counter[FailureModeTest | str]:
    """Count the failed episodes by symptom. A trial has one code, so an episode takes the first symptom that fits."""
    counts: Counter[FailureModeTest | str] = Counter()
    for row in episodes.filter(~pl.col("success")).iter_rows(named=True):
        outcome = Outcome.from_stored(row)
        for symptom in symptoms:
            if symptom.test(outcome, settings):
                counts[symptom] += 1
                break
    return counts


def _split_among_categories(mode: str, categories: list[str], difference: float, text: str) -> _Clues:
    """Share a difference in how often a mode occurs among the categories that its failed trials were given."""
    for category in sorted(set(categories)):
        share = categories.count(category) / len(categories)
        if mode in SYMPTOMS and category == MODES[mode].category:  # The mode's usual category says nothing of why.
            yield category, GapClue(source="symptom", weight=difference * (share * _SYMPTOM_WEIGHT), text=text)
        else:
            yield category, GapClue(source="failure mode", weight=difference * share, text=text)


def _incident_clues(task: str, sources: GapEvidence, modelled: Sequence[FaultSpec], mean_gap: float) -> _Clues:
    """Point to the causes of open incidents that the mirrored scenarios lack.

    A cause that `expand` has tested outranks one that triage has named.
    """
    is_of_task = pl.col("task").is_null() | (pl.col("task") == task)
    incidents = sources.incidents.filter(pl.col("closed").is_null(), is_of_task)
    unexplained = set(incidents["id"])
    causes: list[tuple[str, float, str]] = []  # The category, the weight in incidents, and the text.

    for entry in sources.suite.of_task(task):
        scenario = entry.scenario
        reproduced = unexplained.intersection(entry.confirmed)
        unexplained -= reproduced
        if not reproduced or scenario.mirrors:
            continue
        fault_names = _causal_faults(scenario, sources.specs[task])
        for name in fault_names:
            text = (
                f"{name} reproduces {count(len(reproduced), 'incident')}, in {scenario.id}, "
                "and no mirrored scenario has that"
            )
            causes.append((sources.specs[task].faults[name].category, len(reproduced) / len(fault_names), text))

    modelled_names = {spec.name for spec in modelled}
    unmodelled_modes = [mode for mode, faults in CAUSES.items() if modelled_names.isdisjoint(faults)]
    triaged = incidents.filter(pl.col("id").is_in(unexplained), pl.col("mode").is_in(unmodelled_modes))
    for category, mode, number in triaged.group_by("category", "mode").len().sort("category", "mode").iter_rows():
        text = f"the fleet had {count(number, 'incident')} of {mode}, which no mirrored scenario has"
        causes.append((category, _UNTESTED_INCIDENT_WEIGHT * number, text))

    total = max(sum(weight for _, weight, _ in causes), _INCIDENTS_FOR_FULL_WEIGHT)
    for category, weight, text in causes:
        yield category, GapClue(source="incident", weight=mean_gap * weight / total, text=text)


def _causal_faults(scenario: Scenario, task: TaskSpec) -> list[str]:
    """Return the names of the faults by which a scenario reproduces its incidents."""
    if not scenario.reproduction:
        return [spec.name for spec in scenario.fault_specs]
    # The cause is free text, such as "no fault", and a person may have edited it.
    named = [word for word in scenario.reproduction.cause.split() if word in task.faults]
    return named[:1]


def _parameter_clues(
    task: TaskSpec, robots: Sequence[RobotFit], modelled: Sequence[FaultSpec], mean_gap: float
) -> _Clues:
    """Point to each identified parameter whose whole interval lies outside what the mirrored scenarios apply."""
    for name, category, low, high in _simulated_ranges(task, modelled):
        distances = []
        for fit, joint, estimate in fleet_estimates(robots, task.name, name):
            if _is_reliable(joint, name):
                # A command lasts for one sample, which looks like a delay.
                sampling_delay_s = joint.period_s if name == "delay_s" and joint.method == "servo" else 0.0
                distance = max(estimate.low - sampling_delay_s - high, low - estimate.high)
                distances.append((distance, fit, joint, estimate))
        if not distances:
            continue
        distance, fit, joint, estimate = max(distances, key=lambda item: item[0])
        widest_deviation = max(abs(end - _IDEAL[name]) for end in WIDE_RANGES[name])
        strength = distance / widest_deviation
        if strength > _HEALTHY_SHARE:
            simulated = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
            text = (
                f"the {name} of {fit.robot}'s joint {joint.name} is {estimate}, "
                f"and in the mirrored scenarios {simulated}"
            )
            yield category, GapClue(source="parameter", weight=mean_gap * min(strength, 1.0), text=text)


def _is_reliable(joint: JointFit, quantity: str) -> bool:
    if joint.method == "model":
        return True  # Its intervals allow for the errors of the model.
    is_well_fitted = (joint.explained or 0.0) >= _WELL_FITTED
    has_gain_error = abs((joint.gain.value or 1) - 1) > _MAX_GAIN_ERROR
    return is_well_fitted and not (quantity == "offset" and has_gain_error)


def _simulated_ranges(task: TaskSpec, modelled: Sequence[FaultSpec]) -> Iterator[tuple[str, str, float, float]]:
    """Yield the name, category, and lowest and highest simulated value of each quantity that `identify` measures."""
    for fault in FAULTS.values():
        for key, quantity in fault.quantities.items():
            if not quantity.measured:
                continue
            values = [_IDEAL[quantity.measured]]
            for spec in modelled:
                if spec.name == fault.name and quantity.measured_on in (None, spec.target) and key in spec.values:
                    values += spec.values[key].bounds
            yield quantity.measured, fault.category, min(values), max(values)
    if task.servo_time_s:
        gain_shares = [spec.values["share"].bounds[0] for spec in modelled if spec.name == "weak_gain"]
        yield "time_constant_s", "actuation", 0.0, task.servo_time_s / min(gain_shares, default=1.0)
