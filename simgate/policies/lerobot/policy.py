"""Run a LeRobot checkpoint for the episode loop, in blocks where a test shows that those change no episode."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from simgate.arrays import INSTRUCTION, Floats, Ints, Observations
from simgate.policies.base import PolicySpec, summarise_error
from simgate.policies.batches.checks import NotBatchable
from simgate.policies.lerobot.blocks import BLOCK_SIZE, BlockRunner, block_key, queues_of
from simgate.policies.lerobot.episode import Batch, Episode
from simgate.policies.lerobot.hub import own_hub_cache
from simgate.policies.lerobot.model import load_model
from simgate.system.remarks import REMARKS

_TRIAL_TICKS = 3
_TOLERANCE = 1e-3
_HALF_PRECISION_TOLERANCE = 5e-2
"""How far a block may be from an episode alone, as a share of the range of the trial's actions."""
_ROUNDING = 1e-6
"""What float32 adds to that, as a share of an action's size."""


class LerobotPolicy:
    """A LeRobot policy. All its episodes share the weights, and each has its own queues and random numbers."""

    stateful = True
    takes_camera_frames = True

    def __init__(self, spec: PolicySpec, may_download: bool = False, tries_blocks: bool = True) -> None:
        """Load the policy and have it act. With `may_download`, what it lacks from the Hub goes into its folder."""
        self._spec = spec
        self._hub_cache = partial(own_hub_cache, Path(spec.folder).resolve(), may_download)
        self._episodes: dict[int, Episode] = {}
        self._blocks: BlockRunner | None = None
        self.ticks_between_calls = 1
        """For how many ticks one call of the model serves. Episodes that start so far apart can share a block."""
        with self._hub_cache():
            self._model = load_model(Path(spec.folder))

        episode = Episode(self._model, spec.features, 0)
        attributes = dict(vars(episode.model.policy))
        with self._hub_cache():
            batch = episode.prepare(_made_up_observations(spec, 0, 0))
            spec.as_actions(episode.finish(episode.select_alone(batch)))
        if tries_blocks:
            self._try_blocks(episode.model.policy, attributes)

    def reset(self, slot: int, seed: int) -> None:
        """Give the slot empty queues, and a generator from the seed."""
        self._episodes[slot] = Episode(self._model, self._spec.features, seed)

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Return each slot's next action. The model runs only for the episodes whose queue is empty."""
        episodes = [self._episodes[slot] for slot in slots.tolist()]
        rows = [{name: observations[name][row] for name in self._spec.names} for row in range(len(slots))]
        return self._act(episodes, rows)

    def _act(self, episodes: Sequence[Episode], observations: Sequence[Mapping[str, Any]]) -> Floats:
        """Advance each episode by a tick. What is raised for one of them ends no other."""
        with self._hub_cache():
            batches = [
                _attempt(episode.prepare, observed) for episode, observed in zip(episodes, observations, strict=True)
            ]
            from_blocks = self._select_in_blocks(episodes, batches)

            def finish(row: int, _slot: int) -> Floats:
                batch = _unless_error(batches[row])
                action = _unless_error(from_blocks[row]) if row in from_blocks else episodes[row].select_alone(batch)
                return episodes[row].finish(action)

            return self._spec.each_alone(np.arange(len(episodes)), finish)

    def _select_in_blocks(
        self, episodes: Sequence[Episode], batches: Sequence[Batch | Exception]
    ) -> dict[int, torch.Tensor | Exception]:
        """Run the model for the episodes that have no action left, and return each one's action or error, by row."""
        if not self._blocks:
            return {}
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for row, (episode, batch) in enumerate(zip(episodes, batches, strict=True)):
            if not isinstance(batch, Exception) and not episode.model.policy.count_queued_actions():
                groups[block_key(episode, batch)].append(row)

        pending = [rows[at : at + BLOCK_SIZE] for rows in groups.values() for at in range(0, len(rows), BLOCK_SIZE)]
        selected: dict[int, torch.Tensor | Exception] = {}
        while pending:
            rows = pending.pop()
            actions = _attempt(self._blocks.select, [episodes[row] for row in rows], [batches[row] for row in rows])
            if not isinstance(actions, Exception):
                selected.update(zip(rows, actions, strict=True))
            elif len(rows) == 1:
                selected[rows[0]] = actions
            else:
                pending += [[row] for row in rows]
        return selected

    def _try_blocks(self, used_policy: Any, fresh_attributes: Mapping[str, object]) -> None:
        """Use blocks if they pass a test. `used_policy` has acted once, and had `fresh_attributes` before."""
        try:
            queue_names = {name for name, _ in queues_of(used_policy)}
            for name, value in vars(used_policy).items():
                if name not in queue_names and value is not fresh_attributes.get(name):
                    raise NotBatchable(f"it keeps `{name}` between ticks, which is not a queue")
            alone = self._trial([0])
            self._blocks = BlockRunner(self._model)
            self._check_blocks(alone)
        except Exception as error:
            if "out of memory" in str(error).lower():  # The machine's load may not decide how episodes are rounded.
                raise
            self._blocks = None
            cause = next(iter(getattr(error, "errors", {}).values()), error)
            REMARKS.warning(
                f"The checkpoint {Path(self._spec.folder).name} runs for one episode at a time, which is slower: "
                f"{summarise_error(cause).rstrip('.')}."
            )
        else:
            self.ticks_between_calls = used_policy.count_queued_actions() + 1

    def _check_blocks(self, alone: Floats) -> None:
        """Raise unless a block agrees with the first episode `alone`, and no row's place or neighbours change it."""
        together = self._trial(range(BLOCK_SIZE))
        policy = self._model.policy
        has_half_precision = policy.config.use_amp or any(tensor.element_size() < 4 for tensor in policy.parameters())
        tolerance = _HALF_PRECISION_TOLERANCE if has_half_precision else _TOLERANCE
        if not np.allclose(together[:, :1], alone, _ROUNDING, tolerance * np.ptp(together, axis=(0, 1))):
            raise NotBatchable("in a batch, its actions differ from those for an episode alone")
        reordered = list(range(BLOCK_SIZE - 1, 0, -1))
        if not np.array_equal(self._trial(reordered), together[:, reordered]):
            raise NotBatchable("in a batch, an episode's actions depend on its row or on the other episodes")

    def _trial(self, seeds: Sequence[int]) -> Floats:
        """Return the actions of made-up episodes, as (ticks, episodes, width). The last tick needs a second chunk."""
        episodes = [Episode(self._model, self._spec.features, seed) for seed in seeds]
        actions = []
        for tick in range(_TRIAL_TICKS):
            if tick == _TRIAL_TICKS - 1:
                for episode in episodes:
                    episode.model.policy.drop_queued_actions()
            actions.append(self._act(episodes, [_made_up_observations(self._spec, seed, tick) for seed in seeds]))
        return np.stack(actions)


def _made_up_observations(spec: PolicySpec, seed: int, tick: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, tick])
    vectors = {name: rng.normal(size=width) for name, width in spec.observations.items()}
    images = {name: rng.integers(0, 256, shape, np.uint8) for name, shape in spec.images.items()}
    return {INSTRUCTION: "Push it." if seed % 2 else "Lift it."} | vectors | images


def _attempt(function: Callable[..., Any], *arguments: object) -> Any:
    """Return what the function returns, or the exception that it raises."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _unless_error(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result
