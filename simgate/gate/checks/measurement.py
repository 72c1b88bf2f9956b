"""The checks on whether the episodes measured anything: faults that reach nothing, crashes, and idle limits."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import GATE
from simgate.scenarios.hazards import is_measured
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import count, percent, some
from simgate.tasks.spec import TaskSpec
from simgate.workspace.settings import GateSettings

_LIMIT_KEYS = {
    "peak_force_n": "force_limit_n",
    "person_force_n": "person_force_limit_n",
    "speed_near_person_m_s": "speed_near_person_m_s",
}
"""By measure: its limit's key under `gate` in params.yaml."""


def check_reach(
    entries: Sequence[SuiteEntry], task: TaskSpec, candidate: Checkpoint, episodes: pl.DataFrame
) -> Iterator[Check]:
    """A fault tests nothing where the policy does not take what it acts on, or has finished before it begins."""
    own = episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256)
    shares = dict(own.group_by("scenario").agg((pl.col("unreached_faults") > 0).mean()).iter_rows())
    identical = _identical(own)
    for entry in entries:
        name = entry.scenario.id
        if idle := entry.scenario.idle_faults(task, candidate.manifest.takes):
            reason = f"In {name}, {some(idle)} reaches nothing that {candidate.name} uses."
        elif (shares.get(name) or 0) > 0.5:
            reason = f"In {name}, {percent(shares[name])} of the episodes were over before a fault began."
        elif name in identical:
            reason = f"In {name} every episode ended in the very same state, so they may all be one episode."
        else:
            continue
        yield Check(name=f"reach/{name}", status="insufficient" if entry.must_fix else "warn", reason=reason)


def check_lighter_bodies(entries: Sequence[SuiteEntry], task: TaskSpec) -> Iterator[Check]:
    for entry in entries:
        described = entry.scenario.lighter_bodies(task)
        if described:
            yield Check(name=f"lighter/{entry.scenario.id}", status="warn", reason=" ".join(described))


def check_identical(
    entries: Sequence[SuiteEntry], candidate: Checkpoint, episodes: pl.DataFrame, waivers: Waivers
) -> Iterator[Check]:
    identical = _identical(episodes.filter(use=GATE, checkpoint_sha256=candidate.sha256))
    for scenario in (entry.scenario for entry in entries if entry.role == "thresholds"):
        if scenario.id in identical:
            finding = f"The bounds of {scenario.id} rest on {identical[scenario.id]:,} copies of one episode."
            remedy = "Have the task draw its start from the seed that it is given, give the scenario a range"
            change = waiver_id("identical", scenario.task, scenario.conditions)
            yield waivers.check(f"identical/{scenario.id}", change, "insufficient", finding, remedy)


def _identical(episodes: pl.DataFrame) -> dict[str, int]:
    """Return the count of episodes of each scenario in which all of them ended in the very same state."""
    ends = episodes.drop_nulls("final_state").filter(pl.col("crash").is_null())
    tallies = ends.group_by("scenario").agg(pl.len(), pl.col("final_state").n_unique())
    return {scenario: total for scenario, total, distinct in tallies.iter_rows() if distinct == 1 < total}


def check_crashes(lineup: Lineup, episodes: pl.DataFrame, waivers: Waivers) -> Iterator[Check]:
    """A crash also counts as a failure and a violation, but that alone would not stop a checkpoint everywhere."""
    episodes = episodes.unique("key", maintain_order=True)
    own = episodes.filter(checkpoint_sha256=lineup.candidate.sha256)
    crashed = own.drop_nulls("crash")
    if len(crashed):
        scenarios = sorted(set(crashed["scenario"]))
        finding = f"It crashed in {len(crashed):,} of {count(len(own), 'episode')}, in {some(scenarios)}: "
        finding += f"{_commonest(crashed['crash'])}."
        change = waiver_id("crash", lineup.candidate.sha256, lineup.task, len(crashed))
        check = waivers.check("errors/policy", change, "insufficient", finding, "Gate a checkpoint that does not")
        yield check.model_copy(update={"numbers": {"errors": len(crashed)}})
    rival = episodes.filter(use=GATE, checkpoint_sha256=lineup.rival.sha256 if lineup.rival else "")
    crashed = rival.drop_nulls("crash")
    if lineup.rival and len(crashed):
        finding = f"The baseline crashed in {len(crashed):,} of {count(len(rival), 'episode')}: "
        finding += f"{_commonest(crashed['crash'])}."
        if 2 * len(crashed) > len(rival):
            change = waiver_id("baseline_crash", lineup.rival.sha256, lineup.task)
            remedy = "Anything would beat that, so name a baseline that runs"
            yield waivers.check("errors/baseline", change, "insufficient", finding, remedy)
        else:
            yield Check(name="errors/baseline", status="warn", reason=finding)


def _commonest(texts: pl.Series) -> str:
    return str(texts.mode().min()).rstrip(".")


def check_limits(task: str, runtime: Runtime, settings: GateSettings, waivers: Waivers) -> Iterator[Check]:
    """A limit that the team has tightened is one that it relies on, so it must not be idle in silence."""
    monitors = runtime.facts_of(task).monitors
    defaults = GateSettings().violation_limits
    for measure, key in _LIMIT_KEYS.items():
        if is_measured(measure, monitors):
            continue
        limit = settings.violation_limits[measure]
        finding = f"The task does not measure {measure}, so gate.{key} ({limit:g}) is not applied."
        if limit < defaults[measure]:
            remedy = "Have the task count it as a violation and put the limit back to its default"
            change = waiver_id("unmeasured", task, measure, limit)
            yield waivers.check(f"unmeasured/{measure}", change, "insufficient", finding, remedy)
        elif measure == "peak_force_n" and runtime.engine != IMPORTED:
            yield Check(name=f"unmeasured/{measure}", status="warn", reason=finding)
