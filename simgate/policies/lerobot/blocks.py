"""Run a LeRobot policy's model once for several episodes, each of which keeps its own queues.

LeRobot keeps one action queue and one history for a whole batch, so its episodes must start together. Here the queues
of the episodes that need new actions are joined for the call, and taken apart after it.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from simgate.policies.batches.checks import NotBatchable
from simgate.policies.lerobot.episode import Batch, Episode, select_action
from simgate.policies.lerobot.model import Model

BLOCK_SIZE = 8
"""The rows in every call, since kernels round by their shape. Images make more rows too costly to pad."""


def queues_of(policy: Any) -> dict[tuple[str, str], deque[torch.Tensor]]:
    """Return a policy's queues of actions and observations, by their attribute and their key in it."""
    queues = {}
    for name, value in vars(policy).items():
        for key, item in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(item, deque):
                queues[name, key] = item
    return queues


def block_key(episode: Episode, batch: Batch) -> Hashable:
    """Return what must be equal for episodes to share a block. No instruction is padded to the length of another."""
    lengths = tuple(len(queue) for queue in queues_of(episode.model.policy).values())
    shapes = tuple((name, value.shape) for name, value in batch.items() if isinstance(value, torch.Tensor))
    return lengths, shapes


class BlockRunner:
    """Calls the model for up to `BLOCK_SIZE` episodes of one `block_key`."""

    def __init__(self, model: Model) -> None:
        self._model = model.fresh_copy()

    def select(self, episodes: Sequence[Episode], batches: Sequence[Batch]) -> list[torch.Tensor]:
        """Return each episode's next action, as (1, width). If the model raises, the episodes stay as they were."""
        policy = self._model.policy
        padding = BLOCK_SIZE - len(episodes)
        own_queues = [queues_of(episode.model.policy) for episode in episodes]
        policy.reset()
        for name, queue in queues_of(policy).items():
            queue.extend(_join(items, padding) for items in zip(*(own[name] for own in own_queues), strict=True))
        if hasattr(policy, "temporal_ensembler"):
            policy.temporal_ensembler = _EachEnsembler(episodes)

        batch = {name: _join([own[name] for own in batches], padding) for name in batches[0]}
        generators = [episode.generator.clone_state() for episode in [*episodes, *[episodes[-1]] * padding]]
        global_states = _global_generator_states(policy.config.device)
        actions = select_action(self._model, batch, generators)
        if not all(map(torch.equal, global_states, _global_generator_states(policy.config.device))):
            raise NotBatchable("it draws random numbers of a kind that cannot be taken from each episode's own seed")

        for row, episode in enumerate(episodes):
            episode.generator = generators[row]
            for name, queue in queues_of(policy).items():
                own_queues[row][name].clear()
                own_queues[row][name].extend(item[row : row + 1].clone() for item in queue)
        return list(actions[: len(episodes)].split(1))


class _EachEnsembler:
    """Takes the place of ACT's temporal ensembler, and gives each row's chunk to that episode's own."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._ensemblers = [episode.model.policy.temporal_ensembler for episode in episodes]

    def reset(self) -> None:
        pass

    def update(self, chunks: torch.Tensor) -> torch.Tensor:
        return torch.cat([ensembler.update(chunks[row : row + 1]) for row, ensembler in enumerate(self._ensemblers)])


def _join(values: Sequence[Any], padding: int) -> Any:
    """Join batches of one, and repeat the last. A value that has no rows, such as a default reward, is the first's."""
    padded = [*values, *[values[-1]] * padding]
    if isinstance(values[0], torch.Tensor) and values[0].ndim:
        return torch.cat(padded)
    if isinstance(values[0], list):
        return [item for value in padded for item in value]
    return values[0]


def _global_generator_states(device: str) -> list[torch.Tensor]:
    modules = [torch] if device == "cpu" else [torch, torch.get_device_module(device)]
    return [module.get_rng_state() for module in modules]
