"""All that decides a dataset's episodes, each of which can be worked out alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from simgate import __version__
from simgate.datasets.failure_boundary import FailureBoundary, fit_edge, has_values, widened
from simgate.datasets.recipe import ALL_FAULTS
from simgate.datasets.resolving import DatasetScenario, ResolvedRecipe
from simgate.errors import InputError, SimgateError, suggest
from simgate.evidence.cards import DatasetCard, DatasetCounts, NamedCheckpoint, ScenarioShare
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.keys import dataset_spelling
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.scenarios.draws import draw
from simgate.system.hashing import derive_seed, hash_value
from simgate.system.terminal import progress_bar
from simgate.system.text import count
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder

Edges = Mapping[str, FailureBoundary]
"""By scenario."""
_PILOT = 48, 256
"""The fewest and the most episodes of a scenario's pilot."""


@dataclass(frozen=True)
class DatasetEpisode:
    lesson: DatasetScenario
    draw: Draw
    on_edge: bool
    is_twin: bool = False


@dataclass(frozen=True)
class DatasetPlan:
    workspace: WorkspaceFolder
    name: str
    chosen: ResolvedRecipe

    @cached_property
    def task(self) -> Task:
        return tasks_of(self.workspace)[self.chosen.task]

    @property
    def spec(self) -> TaskSpec:
        return self.task.spec

    @cached_property
    def runtime(self) -> Runtime:
        return find_runtime(self.workspace, self.chosen.task, self.chosen.recipe.engine)

    @cached_property
    def observations(self) -> Sequence[str]:
        """By default, those that the checkpoint takes."""
        checkpoint, offered = self.chosen.checkpoint, [*self.spec.observations, *self.spec.images]
        names = self.chosen.recipe.observations or (checkpoint.manifest.takes if checkpoint else ())
        if unknown := [name for name in names if name not in offered]:
            raise InputError(f"--observations: the task has no '{unknown[0]}'. {suggest(unknown[0], offered)}")
        return names or list(self.spec.observations or self.spec.images)

    @property
    def limits(self) -> dict[str, float]:
        return self.workspace.settings.gate.violation_limits

    def key(self, *more: object) -> str:
        """A hash of all that could make another dataset."""
        faults = {fault.name for lesson in self.chosen.lessons for fault in lesson.scenario.fault_specs}
        return hash_value([self.name, self.chosen.sha256, dataset_spelling(self.runtime, faults), self.limits, *more])

    def _seed(self, lesson: DatasetScenario, *parts: int | str) -> int:
        """Its purpose is `data`, whatever the scenario's is, and no evidence has a seed of that purpose."""
        return derive_seed("data", self.name, self.chosen.recipe.seed, lesson.scenario.id, *parts)

    def deal(self, number: int, edges: Edges) -> list[DatasetEpisode]:
        """An episode, or a pair. The scenarios take turns, and so do plain draws and those on the edge."""
        recipe, (turn, place) = self.chosen.recipe, divmod(number, len(self.chosen.lessons))
        lesson = self.chosen.lessons[place]
        scenario, seed, edge = lesson.scenario, self._seed(lesson, turn), edges.get(lesson.scenario.id)
        if edge and edge.weights and int((turn + 1) * recipe.edge) > int(turn * recipe.edge):
            one = DatasetEpisode(lesson, edge.draw(self.spec, scenario, seed), on_edge=True)
        else:
            one = DatasetEpisode(lesson, draw(scenario.fault_specs, seed, scenario.time_limit_s), on_edge=False)
        if not recipe.pairs:
            return [one]
        taken_away = self.spec.faults.named if recipe.pairs == ALL_FAULTS else (recipe.pairs,)
        others = tuple(fault for fault in one.draw.faults if fault.name not in taken_away)
        return [one, DatasetEpisode(lesson, replace(one.draw, faults=others), on_edge=False, is_twin=True)]

    @property
    def dealt(self) -> int:
        """The episodes in a deal."""
        return 2 if self.chosen.recipe.pairs else 1

    @property
    def deals(self) -> int:
        return self.chosen.recipe.episodes // self.dealt

    def find_edges(self) -> dict[str, FailureBoundary]:
        """The checkpoint runs a pilot in each scenario. For a large dataset, one that has both outcomes goes on."""
        chosen, each = self.chosen, -(-self.deals // len(self.chosen.lessons))
        lessons = [one for one in chosen.lessons if has_values(one.scenario)]
        if not chosen.checkpoint or not lessons or each * chosen.recipe.edge < 1:
            return {}
        found = self._pilot(chosen.checkpoint, lessons, range(_PILOT[0]))
        mixed = [one for one in lessons if len({failed for _, failed in found[one.scenario.id]}) > 1]
        for name, more in self._pilot(chosen.checkpoint, mixed, range(_PILOT[0], min(each // 8, _PILOT[1]))).items():
            found[name] += more
        return {name: fit_edge([one for one, _ in ran], [failed for _, failed in ran]) for name, ran in found.items()}

    def _pilot(
        self, checkpoint: Checkpoint, lessons: Sequence[DatasetScenario], numbers: range
    ) -> dict[str, list[tuple[Draw, bool]]]:
        """By scenario: each draw that had an outcome, and whether it failed."""
        draws = [
            (one.scenario.id, widened(self.spec, one.scenario, self._seed(one, "pilot", n)))
            for one in lessons
            for n in numbers
        ]
        wanted, results = [Episode(checkpoint, one) for _, one in draws], dict[int, Outcome | EpisodeError]()
        with progress_bar("pilot episodes") as show:
            for index, result in dispatch_episodes(
                wanted, self.runtime, self.workspace.settings.rollout, self.workspace
            ):
                results[index] = result
                show(len(results), len(draws))
        check_errors([one.error for one in results.values() if isinstance(one, EpisodeError)], len(draws))
        found: dict[str, list[tuple[Draw, bool]]] = {one.scenario.id: [] for one in lessons}
        for index, (name, drawn) in enumerate(draws):
            if isinstance(outcome := results[index], Outcome):
                found[name].append((drawn, not outcome.is_good(self.limits)))
        return found

    def card(self, edges: Edges, counts: Mapping[str, DatasetCounts], **facts: object) -> DatasetCard:
        chosen, runtime = self.chosen, self.runtime
        checkpoint, expert = (
            one and NamedCheckpoint(name=one.name, sha256=one.sha256) for one in (chosen.checkpoint, chosen.expert)
        )
        scenarios = [
            ScenarioShare(
                id=(name := one.scenario.id),
                conditions=one.scenario.conditions,
                faults=tuple(map(str, one.scenario.fault_specs)),
                incidents=one.incidents,
                hazards=one.scenario.hazards,
                edge=edges[name].told if name in edges else "",
                counts=counts.get(name, DatasetCounts()),
            )
            for one in chosen.lessons
        ]
        known = {
            "name": self.name,
            "kind": chosen.recipe.kind,
            "task": chosen.task,
            "recipe": chosen.recipe.written,
            "checkpoint": checkpoint,
            "expert": expert,
            "scenarios": scenarios,
            "versions": runtime.versions | {"simgate": __version__, "engine": runtime.engine, "device": runtime.device},
        }
        return DatasetCard.model_validate(known | facts)


def check_errors(errors: Sequence[str], episodes: int) -> None:
    """More than a few would leave a chosen part of the draws."""
    if len(errors) > episodes / 4:
        raise SimgateError(f"{len(errors):,} of {count(episodes, 'episode')} ended in an error: {min(errors)}")
