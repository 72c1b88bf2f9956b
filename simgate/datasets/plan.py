"""Decide the seed and fault values of each episode in a dataset.

Episodes come in *groups*: one episode, or an episode and its twin, which lacks a fault. Any group can be worked out
from its task and its number alone, so an export can resume anywhere.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from simgate import __version__
from simgate.datasets.failure_boundary import FailureBoundary, draw_widened, fit_boundary, has_fault_values
from simgate.datasets.recipe import ALL_FAULTS, Recipe
from simgate.datasets.resolving import DatasetTask, ResolvedRecipe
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
from simgate.tasks.registry import tasks_of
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

    @property
    def tasks(self) -> Sequence[DatasetTask]:
        return self.resolved.tasks

    @cached_property
    def runtimes(self) -> dict[str, Runtime]:
        """The runtime of each task, by its name."""
        return {task.name: find_runtime(self.workspace, task.name, self.recipe.engine) for task in self.tasks}

    def observations_of(self, task: DatasetTask) -> Sequence[str]:
        """Return the arrays that the learner takes: the recipe's, or else the checkpoint's, or else the task's."""
        spec = task.task.spec
        names: Sequence[str] = self.recipe.observations
        if not names and task.checkpoint:
            names = task.checkpoint.manifest.observation_names
        for name in names:
            if name not in spec.observation_names:
                hint = suggest(name, spec.observation_names)
                raise InputError(f"--observations: the task {task.name} has no '{name}'. {hint}")
        names = [name for name in names if name in spec.observations or name in spec.images]
        return names or list(spec.observations or spec.images)

    @property
    def observations(self) -> Sequence[str]:
        """The arrays that the learner takes. An export refuses tasks that differ in them."""
        return self.observations_of(self.tasks[0])

    @property
    def violation_limits(self) -> dict[str, float]:
        return self.workspace.settings.gate.violation_limits

    @property
    def group_size(self) -> int:
        return 2 if self.recipe.pairs else 1

    @property
    def group_count(self) -> int:
        return self.recipe.episodes // self.group_size

    @cached_property
    def group_counts(self) -> dict[str, int]:
        """The number of groups of each task. The scenarios share them equally, and the tasks take turns at the rest."""
        each, rest = divmod(self.group_count, len(self.resolved.scenarios))
        turns = [(rank, task.name) for task in self.tasks for rank in range(len(task.scenarios))]
        turns.sort(key=lambda turn: turn[0])
        extra = Counter(name for _, name in turns[:rest])
        return {task.name: each * len(task.scenarios) + extra[task.name] for task in self.tasks}

    def key(self, exporter_inputs: object) -> str:
        """Hash everything that could make the dataset differ, with whatever else its exporter depends on."""
        runtime_keys = [
            dataset_key_parts(self.runtimes[task.name], {fault.name for fault in task.fault_specs})
            for task in self.tasks
        ]
        return hash_value([self.name, self.resolved.sha256, *runtime_keys, self.violation_limits, exporter_inputs])

    def draw_group(self, task: DatasetTask, number: int, boundaries: Boundaries) -> list[DatasetEpisode]:
        """Return one of a task's groups. Its scenarios take turns, and so do plain draws and those on the boundary."""
        spec = task.task.spec
        turn, scenario_index = divmod(number, len(task.scenarios))
        scenario = task.scenarios[scenario_index].scenario
        seed = self._seed(scenario, turn)
        boundary = boundaries.get(scenario.id)
        # This is true in the share `recipe.edge` of the turns, evenly spaced.
        is_boundary_turn = int((turn + 1) * self.recipe.edge) > int(turn * self.recipe.edge)
        if boundary and boundary.weights and is_boundary_turn:
            episode = DatasetEpisode(scenario.id, boundary.draw(spec, scenario, seed), on_edge=True)
        else:
            plain_draw = draw_episode(scenario.fault_specs, seed, scenario.time_limit_s)
            episode = DatasetEpisode(scenario.id, plain_draw, on_edge=False)
        if not self.recipe.pairs:
            return [episode]

        removed = spec.faults.fault_names if self.recipe.pairs == ALL_FAULTS else (self.recipe.pairs,)
        remaining = tuple(fault for fault in episode.draw.faults if fault.name not in removed)
        twin = replace(episode, draw=replace(episode.draw, faults=remaining), on_edge=False, is_twin=True)
        return [episode, twin]

    def find_boundaries(self) -> dict[str, FailureBoundary]:
        """Run the checkpoint in a pilot of each scenario, and fit its failure boundaries, by scenario id.

        For a large dataset, a pilot that shows both outcomes is extended. None is run if no draw would use it.
        """
        boundaries = {}
        for task in self.tasks:
            boundaries.update(self._find_boundaries_of(task))
        return boundaries

    def _find_boundaries_of(self, task: DatasetTask) -> dict[str, FailureBoundary]:
        groups_per_scenario = math.ceil(self.group_count / len(self.resolved.scenarios))
        scenarios = [entry.scenario for entry in task.scenarios if has_fault_values(entry.scenario)]
        if not task.checkpoint or not scenarios or groups_per_scenario * self.recipe.edge < 1:
            return {}

        pilots = self._run_pilots(task.checkpoint, scenarios, range(_MIN_PILOT_EPISODES))
        mixed = [scenario for scenario in scenarios if _has_both_outcomes(pilots[scenario.id])]
        full_size = min(groups_per_scenario // _GROUPS_PER_PILOT_EPISODE, _MAX_PILOT_EPISODES)
        extensions = self._run_pilots(task.checkpoint, mixed, range(_MIN_PILOT_EPISODES, full_size))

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
                    task="" if self.resolved.only_task else scenario.task,
                    conditions=scenario.conditions,
                    faults=tuple(map(str, scenario.fault_specs)),
                    incidents=entry.incidents,
                    hazards=scenario.hazards,
                    edge=boundary.told if boundary else "",
                    counts=counts.get(scenario.id, DatasetCounts()),
                )
            )
        planned_fields = {
            "name": self.name,
            "kind": self.recipe.kind,
            "task": self.resolved.only_task,
            "recipe": self.recipe.stored_keys,
            "checkpoint": _name_and_hash(task.checkpoint for task in self.tasks),
            "expert": _name_and_hash(task.expert for task in self.tasks),
            "scenarios": scenarios,
            "versions": _describe_versions(self.runtimes.values()),
        }
        return DatasetCard.model_validate(planned_fields | fields)

    def _seed(self, scenario: Scenario, *parts: int | str) -> int:
        """Derive a seed of the purpose `data`, whatever the scenario's purpose. No evidence has such a seed."""
        return derive_seed("data", self.name, self.recipe.seed, scenario.id, *parts)

    def _run_pilots(
        self, checkpoint: Checkpoint, scenarios: Sequence[Scenario], numbers: range
    ) -> dict[str, list[_PilotEpisode]]:
        """Run the numbered pilot episodes of each scenario. Return, by scenario id, those that had an outcome."""
        spec = tasks_of(self.workspace)[checkpoint.task].spec
        draws: list[tuple[str, Draw]] = []
        for scenario in scenarios:
            for number in numbers:
                seed = self._seed(scenario, "pilot", number)
                draws.append((scenario.id, draw_widened(spec, scenario, seed)))

        episodes = [Episode(checkpoint, pilot_draw) for _, pilot_draw in draws]
        results: dict[int, Outcome | EpisodeError] = {}
        with progress_bar("pilot episodes") as show_progress:
            settings = self.workspace.settings.rollout
            for index, result in dispatch_episodes(episodes, self.runtimes[checkpoint.task], settings, self.workspace):
                results[index] = result
                show_progress(len(results), len(episodes))
        errors = [result.error for result in results.values() if isinstance(result, EpisodeError)]
        check_error_share(checkpoint.task, errors, len(episodes))

        pilots: dict[str, list[_PilotEpisode]] = {scenario.id: [] for scenario in scenarios}
        for index, (scenario_id, pilot_draw) in enumerate(draws):
            result = results[index]
            if isinstance(result, Outcome):
                failed = not result.is_good(self.violation_limits)
                pilots[scenario_id].append(_PilotEpisode(pilot_draw, failed))
        return pilots


def check_error_share(task: str, errors: Sequence[str], episodes: int) -> None:
    """Stop the export if too many of a task's episodes ended in an error, since the rest would be a biased sample."""
    if len(errors) > episodes * _MAX_ERROR_SHARE:
        raise SimgateError(f"{task}: {len(errors):,} of {count(episodes, 'episode')} ended in an error: {min(errors)}")


def _has_both_outcomes(pilot: Sequence[_PilotEpisode]) -> bool:
    return len({episode.failed for episode in pilot}) > 1


def _name_and_hash(policies: Iterable[Checkpoint | None]) -> NamedCheckpoint | None:
    """Name the policy of all the tasks. Where each has a script of its own, the hash is of all their hashes."""
    names_by_hash = {policy.sha256: policy.name for policy in policies if policy}
    if not names_by_hash:
        return None
    [first_hash, *other_hashes] = names_by_hash
    sha256 = hash_value(list(names_by_hash)) if other_hashes else first_hash
    return NamedCheckpoint(name=names_by_hash[first_hash], sha256=sha256)


def _describe_versions(runtimes: Iterable[Runtime]) -> dict[str, str]:
    """Return what ran the episodes. Where the tasks differ, every version is listed."""
    versions: dict[str, list[str]] = {}
    for runtime in runtimes:
        own_versions = runtime.versions | {"simgate": __version__, "engine": runtime.engine, "device": runtime.device}
        for name, version in own_versions.items():
            versions.setdefault(name, []).append(version)
    return {name: ", ".join(dict.fromkeys(values)) for name, values in versions.items()}
