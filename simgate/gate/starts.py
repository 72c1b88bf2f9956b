"""The starts that a trial sheet gives out. Each is an episode of the scenario that mirrors the trial's stratum."""

from collections.abc import Sequence

from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest
from simgate.scenarios.draws import PAIRED, episode_seed, family_of
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.hashing import derive_seed
from simgate.workspace.settings import TrialSettings


def mirrors(entries: Sequence[SuiteEntry]) -> dict[str, Scenario]:
    """By stratum: the scenario that gives it its starts. Of several, no renaming changes which."""
    run = sorted((entry.scenario for entry in entries if not entry.imported), key=lambda one: one.conditions)
    return {scenario.mirrors: scenario for scenario in run if scenario.mirrors}


def start_seed(sha256: str, stratum: str, scenario: Scenario | None, index: int) -> int:
    family = family_of(PAIRED, sha256)
    return episode_seed(scenario, family, index) if scenario else derive_seed(family, stratum, index)


def start_id(seed: int) -> str:
    """With letters first, so that no spreadsheet takes it for a number."""
    return f"start-{seed >> 15:012x}"


def paired_requests(suite: Suite, lineup: Lineup, rules: TrialSettings) -> list[EpisodeRequest]:
    """An episode for each start that may be judged, and then the pool that they are compared with."""
    count, family = rules.per_stratum_without_sim + rules.assist_episodes, family_of(PAIRED, lineup.candidate.sha256)
    scenarios = mirrors(suite.of_task(lineup.task)).values() if rules.bounds == "sim-assisted" else ()
    return [EpisodeRequest(lineup.candidate, scenario, family, count) for scenario in scenarios]
