"""One episode of a LeRobot policy: the steps of LeRobot's evaluation loop, for a batch of one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lerobot.processor import policy_output_to_transition, transition_to_policy_action

from simgate.arrays import Floats
from simgate.policies.lerobot.model import Model
from simgate.policies.lerobot.noise import NoiseByRow
from simgate.system.hashing import derive_seed

Batch = dict[str, Any]
"""A policy's inputs, by LeRobot's names."""

_TASK = "task"
_FULL_SCALE = 255


class Episode:
    """An episode's own copy of the model, with its action queue, its history and its random numbers."""

    def __init__(self, model: Model, features: Mapping[str, Sequence[str]], seed: int) -> None:
        self.model = model.fresh_copy()
        self.generator = torch.Generator().manual_seed(derive_seed(seed, "policy"))
        self._features = features
        self._seed = seed

    def prepare(self, observations: Mapping[str, Any]) -> Batch:
        """Turn one tick's observations, which have no axis for the batch, into the policy's inputs."""
        inputs = self.model.policy.config.input_features
        batch: Batch = {_TASK: [""]}
        for name, sources in self._features.items():
            values = [observations[source] for source in sources]
            if not values:
                continue
            if name == _TASK:
                batch[name] = values
            elif inputs[name].type == "VISUAL":
                channels_first = np.moveaxis(values[0], 2, 0).astype(np.float32, order="C")
                batch[name] = torch.from_numpy(channels_first)[None] / _FULL_SCALE
            else:
                batch[name] = torch.from_numpy(np.concatenate(values).astype(np.float32))[None]
        with self._seeded():
            prepared: Batch = self.model.preprocessor(batch)
        return prepared

    def select_alone(self, batch: Batch) -> torch.Tensor:
        """Return the policy's next action, as (1, width). It comes from the queue, unless that is empty."""
        with self._seeded():
            return select_action(self.model, batch, [self.generator])

    def finish(self, action: torch.Tensor) -> Floats:
        """Turn the policy's action into the task's, as (width,)."""
        with self._seeded():
            values: Floats = self.model.postprocessor(action)[0].cpu().double().numpy()
        return values

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Seed torch's global generators from the episode, for any draw that `NoiseByRow` leaves to them."""
        self._seed = derive_seed(self._seed, "policy")
        usual_state = torch.get_rng_state()
        # torch.manual_seed also seeds each kind of GPU, which takes longer than a tick from the queue does.
        is_on_cpu = self.model.policy.config.device == "cpu"
        (torch.default_generator if is_on_cpu else torch).manual_seed(self._seed)
        try:
            yield
        finally:
            torch.set_rng_state(usual_state)


def select_action(model: Model, batch: Batch, generators: Sequence[torch.Generator]) -> torch.Tensor:
    """Call the policy, with a generator for each row of the batch."""
    with model.inference(), NoiseByRow(generators):
        output = model.policy.select_action(batch)
    action: torch.Tensor = transition_to_policy_action(policy_output_to_transition(output))
    return action
