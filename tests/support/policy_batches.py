"""Run a policy on the same observations as one batch of tensors, and on the host."""

import numpy as np
import pytest

from simgate.policies.kinds import load_policy
from simgate.system.devices import to_host
from tests.support.devices import engine_device


def random_ticks(spec, count, tick_count=6):
    """Return each tick's observations for `count` episodes. A camera's colours are bytes, and all else is floats."""
    rng = np.random.default_rng(1)

    def image(name, shape):
        if name not in spec.prepared_images and len(shape) == 3:
            return rng.integers(0, 256, (count, *shape), np.uint8)
        return rng.normal(size=(count, *shape)).astype(np.float32)

    return [
        {name: rng.normal(size=(count, width)) for name, width in spec.observations.items()}
        | {name: image(name, shape) for name, shape in spec.images.items()}
        for _ in range(tick_count)
    ]


def as_tensors(observations):
    """Return the observations as the engine might give them, with each vector as some columns of a wider tensor."""
    device = engine_device()
    return {
        name: device.from_host(np.hstack([values, values]))[:, : values.shape[1]]
        if values.ndim == 2
        else device.from_host(values)
        for name, values in observations.items()
    }


def episode_count(ticks):
    return len(next(iter(ticks[0].values())))


def batch_actions(policy, ticks):
    """Return the actions of one batch, as (ticks, episodes, width)."""
    batch = policy.start_batch(episode_count(ticks), engine_device())
    assert batch is not None
    return np.stack([to_host(batch.act(as_tensors(tick))) for tick in ticks])


def host_actions(policy, ticks):
    """Return the actions from `reset` and `act`, as (ticks, episodes, width)."""
    slots = np.arange(episode_count(ticks))
    for slot in slots.tolist():
        policy.reset(slot, slot)
    return np.stack([policy.act(slots, tick) for tick in ticks])


def assert_batch_acts_as_the_host_does(spec, count=7, tick_count=6):
    """Check a batch against the host, and that a second batch starts afresh and is not affected by a row of NaN."""
    policy = load_policy(spec)
    ticks = random_ticks(spec, count, tick_count)
    actions = batch_actions(policy, ticks)
    assert actions == pytest.approx(host_actions(policy, ticks), rel=1e-4, abs=1e-4)

    for tick in ticks[1:]:
        for values in tick.values():
            values[0] = 0 if values.dtype == np.uint8 else np.nan
    assert np.array_equal(batch_actions(policy, ticks)[:, 1:], actions[:, 1:])
