"""Decide the seed and fault values of each episode in a dataset.

Episodes come in *groups*: one episode, or an episode and its twin, which lacks a fault. Any group can be worked out
from its number alone, so an export can resume anywhere.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from simgate import __version__
from simgate.datasets.failure_boundary import FailureBoundary, draw_widened, fit_boundary, has_fault_values
from simgate.datasets.recipe import ALL_FAULTS, Recipe
from simgate.datasets.resolving import ResolvedRecipe
from simgate.errors import InputError, SimgateError, suggest
from simgate.evidence.cards import DatasetCard, DatasetCounts, NamedCheckpoint, ScenarioShare
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.keys import dataset_key_parts
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import derive_seed, hash_value
from simgate.system.terminal import progress_bar
from simgate.system.text import count
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder

Boundaries = Mapping[str, FailureBoundary]
"""Failure boundaries by scenario id."""

# The size of one scenario's pilot. Between these limits, it has an episode for every few groups of the scenario.
_MIN_PILOT_EPISODES = 48
_MAX_PILOT_EPISODES = 256
_GROUPS_PER_PILOT_EPISODE = 8
_MAX_ERROR_SHARE = 0.25


@dataclass(frozen=True)
class DatasetEpisode:
    """An episode that a dataset is planned to have."""

    scenario_id: str
    draw: Draw
    on_edge: bool
    """Whether it was drawn near the failure boundary."""
    is_twin: bool = False


@dataclass(frozen=True)
class _PilotEpisode:
    draw: Draw
    failed: bool
    """Whether it failed or had a violation."""


@dataclass(frozen=True)
class DatasetPlan:
    """Everything that decides a dataset's episodes."""

    workspace: WorkspaceFolder
    name: str
    resolved: ResolvedRecipe

    @property
    def recipe(self) -> Recipe:
        return self.resolved.recipe

    @cached_property
    def task(self) -> Task:
        return tasks_of(self.workspace)[self.resolved.task]

    @property
    def spec(self) -> TaskSpec:
        return self.task.spec

    @cached_property
    def runtime(self) -> Runtime:
        return find_runtime(self.workspace, self.resolved.task, self.recipe.engine)

    @cached_property
    def observations(self) -> Sequence[str]:
        """The observations that the learner takes: the recipe's, or else the checkpoint's, or else the task's."""
        offered = self.spec.observation_names
        names: Sequence[str] = self.recipe.observations
        if not names and self.resolved.checkpoint:
            names = self.resolved.checkpoint.manifest.observation_names
        for name in names:
            if name not in offered:
                raise InputError(f"--observations: the task has no '{name}'. {suggest(name, offered)}")
        names = [name for name in names if name in self.spec.observations or name in self.spec.images]
        return names or list(self.spec.observations or self.spec.images)

    @property
    def violation_limits(self) -> dict[str, float]:
        return self.workspace.settings.gate.violation_limits

    @property
    def group_size(self) -> int:
        return 2 if self.recipe.pairs else 1

    @property
    def group_count(self) -> int:
        return self.recipe.episodes // self.group_size

    def key(self, exporter_inputs: object) -> str:
        """Hash everything that could make the dataset differ, with whatever else its exporter depends on."""
        fault_names = {fault.name for fault in self.resolved.fault_specs}
        runtime_key = dataset_key_parts(self.runtime, fault_names)
        return hash_value([self.name, self.resolved.sha256, runtime_key, self.violation_limits, exporter_inputs])

    def draw_group(self, number: int, boundaries: Boundaries) -> list[DatasetEpisode]:
        """Return a group's episodes. The scenarios take turns, and so do plain draws and those on the boundary."""
        turn, scenario_index = divmod(number, len(self.resolved.scenarios))
        scenario = self.resolved.scenarios[scenario_index].scenario
        seed = self._seed(scenario, turn)
        boundary = boundaries.get(scenario.id)
        # This is true in the share `recipe.edge` of the turns, evenly spaced.
        is_boundary_turn = int((turn + 1) * self.recipe.edge) > int(turn * self.recipe.edge)
        if boundary and boundary.weights and is_boundary_turn:
            episode = DatasetEpisode(scenario.id, boundary.draw(self.spec, scenario, seed), on_edge=True)
        else:
            plain_draw = draw_episode(scenario.fault_specs, seed, scenario.time_limit_s)
            episode = DatasetEpisode(scenario.id, plain_draw, on_edge=False)
        if not self.recipe.pairs:
            return [episode]

        removed = self.spec.faults.fault_names if self.recipe.pairs == ALL_FAULTS else (self.recipe.pairs,)
        remaining = tuple(fault for fault in episode.draw.faults if fault.name not in removed)
        twin = DatasetEpisode(scenario.id, replace(episode.draw, faults=remaining), on_edge=False, is_twin=True)
        return [episode, twin]

    def find_boundaries(self) -> dict[str, FailureBoundary]:
        """Run the checkpoint in a pilot of each scenario, and fit its failure boundaries, by scenario id.

        For a large dataset, a pilot that shows both outcomes is extended. None is run if no draw would use it.
        """
        checkpoint = self.resolved.checkpoint
        groups_per_scenario = math.ceil(self.group_count / len(self.resolved.scenarios))
        scenarios = [entry.scenario for entry in self.resolved.scenarios if has_fault_values(entry.scenario)]
        if not checkpoint or not scenarios or groups_per_scenario * self.recipe.edge < 1:
            return {}

        pilots = self._run_pilots(checkpoint, scenarios, range(_MIN_PILOT_EPISODES))
        mixed = [scenario for scenario in scenarios if _has_both_outcomes(pilots[scenario.id])]
        full_size = min(groups_per_scenario // _GROUPS_PER_PILOT_EPISODE, _MAX_PILOT_EPISODES)
        extensions = self._run_pilots(checkpoint, mixed, range(_MIN_PILOT_EPISODES, full_size))

        boundaries = {}
        for scenario_id, pilot in pilots.items():
            episodes = pilot + extensions.get(scenario_id, [])
            draws = [episode.draw for episode in episodes]
            failed = [episode.failed for episode in episodes]
            boundaries[scenario_id] = fit_boundary(draws, failed)
        return boundaries

    def make_card(self, boundaries: Boundaries, counts: Mapping[str, DatasetCounts], **fields: object) -> DatasetCard:
        """Return the dataset's card. `fields` are those that are known only once the dataset is written."""
        scenarios = []
        for entry in self.resolved.scenarios:
            scenario = entry.scenario
            boundary = boundaries.get(scenario.id)
            scenarios.append(
                ScenarioShare(
                    id=scenario.id,
                    conditions=scenario.conditions,
                    faults=tuple(map(str, scenario.fault_specs)),
                    incidents=entry.incidents,
                    hazards=scenario.hazards,
                    edge=boundary.told if boundary else "",
                    counts=counts.get(scenario.id, DatasetCounts()),
                )
            )
        runtime = self.runtime
        planned_fields = {
            "name": self.name,
            "kind": self.recipe.kind,
            "task": self.resolved.task,
            "recipe": self.recipe.stored_keys,
            "checkpoint": _name_and_hash(self.resolved.checkpoint),
            "expert": _name_and_hash(self.resolved.expert),
            "scenarios": scenarios,
            "versions": runtime.versions | {"simgate": __version__, "engine": runtime.engine, "device": runtime.device},
        }
        return DatasetCard.model_validate(planned_fields | fields)

    def _seed(self, scenario: Scenario, *parts: int | str) -> int:
        """Derive a seed of the purpose `data`, whatever the scenario's purpose. No evidence has such a seed."""
        return derive_seed("data", self.name, self.recipe.seed, scenario.id, *parts)

    def _run_pilots(
        self, checkpoint: Checkpoint, scenarios: Sequence[Scenario], numbers: range
    ) -> dict[str, list[_PilotEpisode]]:
        """Run the numbered pilot episodes of each scenario. Return, by scenario id, those that had an outcome."""
        draws: list[tuple[str, Draw]] = []
        for scenario in scenarios:
            for number in numbers:
                seed = self._seed(scenario, "pilot", number)
                draws.append((scenario.id, draw_widened(self.spec, scenario, seed)))

        episodes = [Episode(checkpoint, pilot_draw) for _, pilot_draw in draws]
        results: dict[int, Outcome | EpisodeError] = {}
        with progress_bar("pilot episodes") as show_progress:
            settings = self.workspace.settings.rollout
            for index, result in dispatch_episodes(episodes, self.runtime, settings, self.workspace):
                results[index] = result
                show_progress(len(results), len(episodes))
        errors = [result.error for result in results.values() if isinstance(result, EpisodeError)]
        check_error_share(errors, len(episodes))

        pilots: dict[str, list[_PilotEpisode]] = {scenario.id: [] for scenario in scenarios}
        for index, (scenario_id, pilot_draw) in enumerate(draws):
            result = results[index]
            if isinstance(result, Outcome):
                failed = not result.is_good(self.violation_limits)
                pilots[scenario_id].append(_PilotEpisode(pilot_draw, failed))
        return pilots


def check_error_share(errors: Sequence[str], episodes: int) -> None:
    """Stop the export if too many episodes ended in an error, since the rest would be a biased part of the draws."""
    if len(errors) > episodes * _MAX_ERROR_SHARE:
        raise SimgateError(f"{len(errors):,} of {count(episodes, 'episode')} ended in an error: {min(errors)}")


def _has_both_outcomes(pilot: Sequence[_PilotEpisode]) -> bool:
    return len({episode.failed for episode in pilot}) > 1


def _name_and_hash(checkpoint: Checkpoint | None) -> NamedCheckpoint | None:
    return NamedCheckpoint(name=checkpoint.name, sha256=checkpoint.sha256) if checkpoint else None
