"""Run one checkpoint under chosen faults, on seeds that the gate never uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.traces import Detail
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import draw
from simgate.scenarios.fault_specs import FaultSpec
from simgate.system.hashing import derive_seed
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

Faults = tuple[FaultSpec, ...]


@dataclass
class SearchRunner:
    workspace: WorkspaceFolder
    runtime: Runtime
    checkpoint: Checkpoint
    episodes: int = 0
    """How many it has run."""
    _kept: dict[tuple[str, Detail], Outcome | None] = field(default_factory=dict)

    def run(self, draws: Sequence[Draw], detail: Detail = "") -> list[Outcome | None]:
        """None for an episode that ended in an error, which shows nothing. No draw runs twice."""
        keys = [(repr(one), detail) for one in draws]
        missing = list({key: one for key, one in zip(keys, draws, strict=True) if key not in self._kept}.items())
        wanted, errors = [Episode(self.checkpoint, one) for _, one in missing], []
        for index, result in dispatch_episodes(
            wanted, self.runtime, self.workspace.settings.rollout, self.workspace, detail
        ):
            errors += [result.error] if isinstance(result, EpisodeError) else []
            self._kept[missing[index][0]] = None if isinstance(result, EpisodeError) else result
        self.episodes += len(missing)
        if len(errors) > len(draws) / 4:
            raise SimgateError(
                f"{count(len(errors), 'episode')} of {self.checkpoint.name} ended in an error: {errors[0]}"
            )
        return [self._kept[key] for key in keys]

    def compare(self, sets: Sequence[Faults], purpose: str, episodes: int) -> list[list[Outcome | None]]:
        """Each set of faults on the same seeds, which belong to that purpose alone."""
        seeds = [derive_seed("expand", purpose, index) for index in range(episodes)]
        outcomes = self.run([draw(faults, seed) for faults in sets for seed in seeds])
        return [outcomes[start : start + episodes] for start in range(0, len(outcomes), episodes)]
