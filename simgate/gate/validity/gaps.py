"""Which kind of gap between the simulator and the trials to mend first. It weighs clues, and proves nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from simgate.faults.catalogue import FAULTS
from simgate.fleet.triage.modes import MODES, UNCLASSIFIED
from simgate.gate.trial_series import usable_trials
from simgate.gate.validity.records import GapCandidate, GapClue, GapRanking, StratumResult, TaskValidity, Validity
from simgate.identification.pins import estimates
from simgate.identification.records import WIDE, RobotFit
from simgate.rollout.failure_modes import CAUSES, SYMPTOMS, FailureModeTest, way_of
from simgate.rollout.loop.monitors import Outcome
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.suite import Suite
from simgate.stats.binomial import lower_bound, upper_bound
from simgate.system.text import count, percent, points, some
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.settings import GateSettings

_SYMPTOM = 0.25
"""What a clue counts for that says what happened, and not why. Many causes share one, so it names none by itself."""
_ENOUGH, _CLEAR_LEAD = 1 / 3, 1.25
"""To be named, a category must explain that share of the gap, and lead the next by that factor."""
_FULL_INCIDENTS = 5
_UNTESTED = 0.5
_WELL_FITTED = 0.995
"""The share of a joint's motion that its fit explains. Below that, the fit's figures stand in for what it lacks."""
_IDEAL = {"delay_s": 0.0, "time_constant_s": 0.0, "gain": 1.0, "offset": 0.0, "backlash": 0.0, "noise": 0.0}
Found = Iterator[tuple[str, GapClue]]
"""Each with its category."""


@dataclass(frozen=True)
class GapEvidence:
    suite: Suite
    episodes: pl.DataFrame
    trials: pl.DataFrame
    failures: pl.DataFrame
    incidents: pl.DataFrame
    robots: Sequence[RobotFit]
    settings: GateSettings
    specs: Specs


def with_gaps(validity: Validity, sources: GapEvidence) -> Validity:
    tasks = (one.model_copy(update={"gaps": _rank(one, sources)}) if one.compared else one for one in validity.tasks)
    return validity.model_copy(update={"tasks": tuple(tasks)})


def _rank(validity: TaskValidity, sources: GapEvidence) -> GapRanking:
    by_stratum, faults = defaultdict(list), defaultdict[str, list[FaultSpec]](list)
    for cell in validity.compared:
        by_stratum[cell.stratum].append(cell)
    for scenario in (entry.scenario for entry in sources.suite.of_task(validity.task)):
        faults[scenario.mirrors or ""] += scenario.fault_specs
    gaps = {stratum: _gap(cells) for stratum, cells in by_stratum.items()}
    sigmas = NormalDist().inv_cdf(1 - 0.025 / len(gaps))
    parted = [stratum for stratum, (gap, error) in gaps.items() if abs(gap) > sigmas * error]
    size, modelled = float(np.mean([abs(gap) for gap, _ in gaps.values()])), [s for name in gaps for s in faults[name]]
    clues = defaultdict(list)
    for category, clue in (
        *_from_strata(sources.specs[validity.task], gaps, parted, faults, sigmas),
        *_from_modes(validity, sources),
        *_from_incidents(validity.task, sources, modelled, size),
        *_from_parameters(sources.specs[validity.task], sources.robots, modelled, size),
    ):
        clues[category].append(clue)
    clues.pop(UNCLASSIFIED, None)
    ranked = sorted(
        (
            GapCandidate(
                category=name, weight=sum(c.weight for c in found), clues=tuple(sorted(found, key=lambda c: -c.weight))
            )
            for name, found in clues.items()
        ),
        key=lambda one: (-one.weight, one.category),
    )
    first, reason = _conclude(ranked, parted, size)
    return GapRanking(ranked=tuple(ranked), first=first, reason=reason)


def _conclude(ranked: Sequence[GapCandidate], parted: list[str], size: float) -> tuple[str | None, str]:
    if not parted:
        return None, "The data cannot tell which gap to mend: in no stratum do sim and trials part by more than chance."
    where = f"Sim and trials part in {some(parted)}"
    if not ranked or sum(clue.weight for clue in ranked[0].clues if clue.source != "symptom") < _ENOUGH * size:
        return (
            None,
            f"{where}, and the data cannot tell why. Take in robot logs, and run `simgate expand`.",
        )
    if len(close := [one.category for one in ranked if one.weight * _CLEAR_LEAD >= ranked[0].weight]) > 1:
        return None, f"{where}, and the data cannot tell {' from '.join(close)} as the cause."
    return (
        ranked[0].category,
        f"{where}. Mend {ranked[0].category} first: "
        f"{next(one.text for one in ranked[0].clues if one.source != 'symptom')}.",
    )


def _gap(cells: Sequence[StratumResult]) -> tuple[float, float]:
    """The mean of sim less real over the checkpoints, and its standard error by Agresti and Caffo."""
    totals, counts = np.array([(cell.sim, cell.real) for cell in cells]).T
    smoothed = (totals + 1 / len(cells)) / (counts + 2 / len(cells))
    error = np.sqrt((smoothed * (1 - smoothed) / counts).sum()) / len(cells)
    return float(np.mean(totals[0] / counts[0] - totals[1] / counts[1])), float(error)


def _from_strata(
    task: TaskSpec,
    gaps: dict[str, tuple[float, float]],
    parted: list[str],
    faults: dict[str, list[FaultSpec]],
    sigmas: float,
) -> Found:
    """A stratum that parts by more than the plain one does points at what its scenario adds."""
    usual, usual_error = next((gaps[name] for name in gaps if not faults[name]), (0.0, 0.0))
    for stratum in parted:
        (gap, error), categories = gaps[stratum], sorted({task.faults[spec.name].category for spec in faults[stratum]})
        if abs(gap) > abs(usual) and abs(gap - usual) > sigmas * np.hypot(error, usual_error):
            how = f"{points(abs(gap))} too {'kind' if gap > 0 else 'harsh'}"
            text = f"the simulator is {how} in {stratum}, which it models by {some([s.name for s in faults[stratum]])}"
            for category in categories:
                yield (
                    category,
                    GapClue(source="stratum", weight=abs(gap - usual) / len(gaps) / len(categories), text=text),
                )


def _from_modes(validity: TaskValidity, sources: GapEvidence) -> Found:
    """How trials fail, against how the same checkpoints fail in the same strata of the simulator."""
    spec, mirrors = (
        sources.specs[validity.task],
        {e.scenario.id: e.scenario.mirrors or "" for e in sources.suite.entries},
    )
    episodes = sources.episodes.filter(use=CORRELATION, task=validity.task).drop_nulls("success")
    episodes, cell = (
        episodes.with_columns(stratum=pl.col("scenario").replace(mirrors)),
        ["checkpoint_sha256", "stratum"],
    )
    trials = usable_trials(sources.trials, validity.task).drop_nulls("success").join(episodes, on=cell, how="semi")
    episodes, told = episodes.join(trials, on=cell, how="semi"), trials.join(sources.failures, on="id")
    told = told.filter(pl.col("mode") != UNCLASSIFIED)
    # An imported episode does not say how it failed.
    if episodes["progress"].has_nulls() or (not len(told) and not trials["success"].all()) or not len(trials):
        return
    failed = [Outcome.from_stored(row) for row in episodes.filter(~pl.col("success")).iter_rows(named=True)]
    # The failures that have no code are taken to be like those that have one.
    coded = len(trials) * len(told) / len(trials.filter(~pl.col("success"))) if len(told) else len(trials)
    groups: dict[FailureModeTest | str, list[tuple[str, str]]] = {
        SYMPTOMS[m]: [] for m in SYMPTOMS if way_of(m, spec) is SYMPTOMS[m]
    }
    for mode, category in told.select("mode", "category").sort("mode", "category").iter_rows():
        if mode not in SYMPTOMS or SYMPTOMS[mode] in groups:
            groups.setdefault(SYMPTOMS.get(mode, mode), []).append((mode, category))
    # A trial has one code, so an episode takes the first way that fits.
    ways = [way for way in groups if isinstance(way, FailureModeTest)]
    simulated = Counter[object](next((way for way in ways if way.test(one, sources.settings)), None) for one in failed)
    confidence = 1 - 0.025 / max(len(groups), 1)
    for way, seen in groups.items():
        in_sim = simulated[way]
        (fewer, of_fewer), (more, of_more) = sorted(
            ((len(seen), coded), (in_sim, len(episodes))), key=lambda p: p[0] / p[1]
        )
        if lower_bound(more, of_more, confidence) > 2 * upper_bound(fewer, of_fewer, confidence):
            mode = seen[0][0] if seen else next(name for name in SYMPTOMS if SYMPTOMS[name] is way)
            text = (
                f"{mode} ends {percent(len(seen) / coded)} of the trials and "
                f"{percent(in_sim / len(episodes))} of the episodes"
            )
            categories = [category for _, category in seen] or [MODES[mode].category]
            for category in sorted(set(categories)):
                usual = mode in SYMPTOMS and category == MODES[mode].category
                share = categories.count(category) / len(categories) * (_SYMPTOM if usual else 1.0)
                yield (
                    category,
                    GapClue(
                        source="symptom" if usual else "failure mode",
                        weight=(more / of_more - fewer / of_fewer) * share,
                        text=text,
                    ),
                )


def _from_incidents(task: str, sources: GapEvidence, modelled: Sequence[FaultSpec], size: float) -> Found:
    """Failures on the floor that the mirrored scenarios lack. A cause that `expand` has tested outranks triage's."""
    ours = sources.incidents.filter(pl.col("closed").is_null(), pl.col("task").is_null() | (pl.col("task") == task))
    left, found = set(ours["id"]), list[tuple[str, float, str]]()
    for entry in sources.suite.of_task(task):
        scenario, tied = entry.scenario, left.intersection(entry.confirmed)
        left -= tied
        names = [spec.name for spec in scenario.fault_specs]
        if scenario.reproduction:  # Its cause is free text, such as "no fault", and a person may have edited it.
            names = [word for word in scenario.reproduction.cause.split() if word in sources.specs[task].faults][:1]
        for name in names if tied and not scenario.mirrors else ():
            text = (
                f"{name} reproduces {count(len(tied), 'incident')}, in {scenario.id}, and no mirrored scenario has that"
            )
            found.append((sources.specs[task].faults[name].category, len(tied) / len(names), text))
    absent = [mode for mode, faults in CAUSES.items() if {spec.name for spec in modelled}.isdisjoint(faults)]
    named = ours.filter(pl.col("id").is_in(left), pl.col("mode").is_in(absent)).group_by("category", "mode").len()
    for category, mode, number in named.sort("category", "mode").iter_rows():
        text = f"the fleet had {count(number, 'incident')} of {mode}, which no mirrored scenario has"
        found.append((category, _UNTESTED * number, text))
    total = max(sum(worth for _, worth, _ in found), _FULL_INCIDENTS)
    return (
        (category, GapClue(source="incident", weight=size * worth / total, text=text))
        for category, worth, text in found
    )


def _from_parameters(task: TaskSpec, robots: Sequence[RobotFit], modelled: Sequence[FaultSpec], size: float) -> Found:
    """What was identified, where its whole interval lies outside what the mirrored scenarios apply."""
    for name, category, low, high in _simulated_ranges(task, modelled):
        outside = [
            # A command stands for one sample, which looks like a delay.
            (max(one.low - joint.period_s * (name == "delay_s") - high, low - one.high), fit, joint, one)
            for fit, joint, one in estimates(robots, task.name, name)
            if (joint.explained or 0.0) >= _WELL_FITTED
            and not (name == "offset" and abs((joint.gain.value or 1) - 1) > 0.005)
        ]
        if outside:
            beyond, fit, joint, estimate = max(outside, key=lambda one: one[0])
            # Against the widest that is assumed of a robot. A tenth of that is any healthy robot's.
            if (strength := beyond / max(abs(end - _IDEAL[name]) for end in WIDE[name])) > 0.1:
                simulated = " to ".join(f"{end:.3g}" for end in dict.fromkeys((low, high)))
                text = (
                    f"the {name} of {fit.robot}'s joint {joint.name} is {estimate}, and in the mirrored "
                    f"scenarios {simulated}"
                )
                yield category, GapClue(source="parameter", weight=size * min(strength, 1.0), text=text)


def _simulated_ranges(task: TaskSpec, modelled: Sequence[FaultSpec]) -> Iterator[tuple[str, str, float, float]]:
    """For each quantity that `identify` measures: its category, and its ends in the mirrored scenarios."""
    for fault in FAULTS.values():
        for key, quantity in fault.quantities.items():
            if name := quantity.measured:
                specs = (s for s in modelled if s.name == fault.name and quantity.measured_on in (None, s.target))
                ends = [_IDEAL[name], *(end for spec in specs if key in spec.values for end in spec.values[key].bounds)]
                yield name, fault.category, min(ends), max(ends)
    if task.servo_time_s:
        softest = min((s.values["share"].bounds[0] for s in modelled if s.name == "weak_gain"), default=1.0)
        yield "time_constant_s", "actuation", 0.0, task.servo_time_s / softest
