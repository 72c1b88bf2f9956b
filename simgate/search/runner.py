"""Run one checkpoint under chosen faults, on seeds that the gate never uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.traces import TraceLevel
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import FaultSpec
from simgate.system.hashing import derive_seed
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

Faults = tuple[FaultSpec, ...]
Outcomes = list[Outcome | None]
"""One for each episode. None is an episode that ended in an error, which shows nothing about the checkpoint."""

_MAX_ERROR_SHARE = 0.25


@dataclass
class SearchRunner:
    """Runs the episodes of a search, and remembers their outcomes so that no draw runs twice."""

    workspace: WorkspaceFolder
    runtime: Runtime
    checkpoint: Checkpoint
    episodes: int = 0
    """How many episodes it has run."""
    _cache: dict[tuple[str, TraceLevel], Outcome | None] = field(default_factory=dict)

    def run(self, episode_draws: Sequence[Draw], detail: TraceLevel = "") -> Outcomes:
        """Return the outcome of each draw. Raise if more than a quarter of them end in an error."""
        keys = [(repr(episode_draw), detail) for episode_draw in episode_draws]
        draws_by_key = dict(zip(keys, episode_draws, strict=True))
        new_keys = [key for key in draws_by_key if key not in self._cache]
        episodes = [Episode(self.checkpoint, draws_by_key[key]) for key in new_keys]

        errors = []
        settings = self.workspace.settings.rollout
        for index, result in dispatch_episodes(episodes, self.runtime, settings, self.workspace, detail):
            if isinstance(result, EpisodeError):
                errors.append(result.error)
                self._cache[new_keys[index]] = None
            else:
                self._cache[new_keys[index]] = result
        self.episodes += len(episodes)

        if len(errors) > _MAX_ERROR_SHARE * len(episode_draws):
            raise SimgateError(
                f"{count(len(errors), 'episode')} of {self.checkpoint.name} ended in an error: {errors[0]}"
            )
        return [self._cache[key] for key in keys]

    def compare(self, fault_sets: Sequence[Faults], purpose: str, episodes: int) -> list[Outcomes]:
        """Run each set of faults on the same seeds, and return each set's outcomes. Each purpose has its own seeds."""
        seeds = [derive_seed("expand", purpose, index) for index in range(episodes)]
        outcomes = self.run([draw_episode(faults, seed) for faults in fault_sets for seed in seeds])
        return [outcomes[start : start + episodes] for start in range(0, len(outcomes), episodes)]
