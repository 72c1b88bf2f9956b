"""Export a dataset of fault values alone, as the domain randomisation of a training environment."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from simgate.datasets.plan import DatasetEpisode, DatasetPlan
from simgate.errors import InputError
from simgate.evidence.cards import DatasetCard, DatasetCounts
from simgate.rollout.randomisation import RANDOMISATION_FILE, FaultUse, Randomisation
from simgate.rollout.trainable import check_trainable
from simgate.workspace.storage import write_atomic


@dataclass(frozen=True)
class RandomisationExporter:
    """Writes the draws of a plan's episodes without running them."""

    plan: DatasetPlan

    def __post_init__(self) -> None:
        [task] = self.plan.tasks
        spec = task.task.spec
        if task.task.source.kind == "isaaclab":
            uses = [
                FaultUse(entry.scenario.id, fault.name, fault.target, fault.after)
                for entry in self.plan.resolved.scenarios
                for fault in entry.scenario.fault_specs
            ]
            check_trainable(spec, uses)
        elif spec.in_waves:
            raise InputError(
                f"simgate resets the environments of {spec.name} all at once, and a learner cannot wait for that. "
                "Train it with its own randomisers, or on `simgate dataset export`."
            )

    @property
    def key(self) -> str:
        """A hash of everything that determines the dataset."""
        return self.plan.key(self.plan.observations)

    def write(self, folder: Path, scratch: Path) -> Callable[..., DatasetCard]:
        """Write the dataset in `folder`, and return a function that makes its card from its hashes."""
        plan = self.plan
        [task] = plan.tasks
        spec = task.task.spec
        boundaries = plan.find_boundaries()
        episodes: list[DatasetEpisode] = []
        for number in range(plan.group_count):
            episodes += plan.draw_group(task, number, boundaries)
        randomisation = Randomisation(
            task=task.task.source,
            builds=spec.builds,
            observations=plan.observations,
            uses_images=any(name in spec.images for name in plan.observations),
            cell=plan.runtimes[task.name].cell_rules,
            violation_limits=plan.violation_limits,
            draws=[(episode.scenario_id, replace(episode.draw, seed=0)) for episode in episodes],
        )
        write_atomic(folder / RANDOMISATION_FILE, randomisation.encode(plan.workspace.datasets / plan.name))

        totals = Counter(episode.scenario_id for episode in episodes)
        on_edge = Counter(episode.scenario_id for episode in episodes if episode.on_edge)
        counts = {name: DatasetCounts(episodes=total, on_edge=on_edge[name]) for name, total in totals.items()}
        return partial(plan.make_card, boundaries, counts, episodes=len(episodes))
