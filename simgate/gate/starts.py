"""The starting states that a trial sheet gives out.

Each is the start of an episode of the scenario that mirrors the trial's stratum, which pairs the two.
"""

from collections.abc import Sequence

from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest
from simgate.scenarios.draws import PAIRED, episode_seed, seed_family
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.hashing import derive_seed
from simgate.workspace.settings import TrialSettings


def mirroring_scenarios(entries: Sequence[SuiteEntry]) -> dict[str, Scenario]:
    """Return the scenario that gives each stratum its starts.

    Where several mirror one stratum, their conditions decide which, so that no renaming changes it.
    """
    simulated = [entry.scenario for entry in entries if not entry.imported]
    simulated.sort(key=lambda scenario: scenario.conditions)
    return {scenario.mirrors: scenario for scenario in simulated if scenario.mirrors}


def start_seed(sha256: str, stratum: str, scenario: Scenario | None, index: int) -> int:
    """Return the seed of a checkpoint's start number `index` in a stratum, which `scenario` mirrors if any does."""
    family = seed_family(PAIRED, sha256)
    if scenario:
        return episode_seed(scenario, family, index)
    return derive_seed(family, stratum, index)


def start_id(seed: int) -> str:
    """Return the name of a start on a sheet. It begins with letters, so that no spreadsheet takes it for a number."""
    leading_bits = seed >> 15
    return f"start-{leading_bits:012x}"


def paired_requests(suite: Suite, lineup: Lineup, rules: TrialSettings) -> list[EpisodeRequest]:
    """Request the episodes for sim-assisted bounds, or none if the trials have other bounds.

    In each stratum, they are one episode for each start that may be judged, and then the pool to compare those with.
    """
    if rules.bounds != "sim-assisted":
        return []
    count = rules.per_stratum_without_sim + rules.assist_episodes
    family = seed_family(PAIRED, lineup.candidate.sha256)
    scenarios = mirroring_scenarios(suite.of_task(lineup.task)).values()
    return [EpisodeRequest(lineup.candidate, scenario, family, count) for scenario in scenarios]
