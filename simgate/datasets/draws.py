"""A dataset of fault values alone, for a training environment."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from simgate.datasets.plan import DatasetPlan
from simgate.errors import InputError
from simgate.evidence.cards import DatasetCard, DatasetCounts
from simgate.rollout.randomisation import FILE, Randomisation
from simgate.workspace.storage import write_atomic


@dataclass(frozen=True)
class RandomisationExporter:
    plan: DatasetPlan

    def __post_init__(self) -> None:
        if self.plan.spec.in_waves:
            raise InputError(
                f"simgate resets the environments of {self.plan.spec.name} all at once, "
                "and a learner cannot wait for that. "
                "Train it with its own randomisers, or on `simgate dataset export`."
            )

    @property
    def key(self) -> str:
        return self.plan.key(self.plan.observations)

    def write(self, folder: Path, scratch: Path) -> Callable[..., DatasetCard]:
        plan, edges = self.plan, self.plan.find_edges()
        dealt = [one for number in range(plan.deals) for one in plan.deal(number, edges)]
        found = Randomisation(
            task=plan.task.source,
            builds=plan.spec.builds,
            observations=plan.observations,
            looks=not plan.spec.images.keys().isdisjoint(plan.observations),
            cell=plan.runtime.rules,
            violation_limits=plan.limits,
            draws=[(one.lesson.scenario.id, replace(one.draw, seed=0)) for one in dealt],
        )
        write_atomic(folder / FILE, found.encode(plan.workspace.datasets / plan.name))
        each = Counter((one.lesson.scenario.id, one.on_edge) for one in dealt)
        counts = {
            name: DatasetCounts(episodes=each[name, False] + each[name, True], on_edge=each[name, True])
            for name, _ in each
        }
        return partial(plan.card, edges, counts, episodes=len(dealt))
