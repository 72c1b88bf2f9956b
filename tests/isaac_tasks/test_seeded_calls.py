"""A task's draws follow each episode's seed on the engine's device, even those that come from its global generator."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.devices import engine_device

pytestmark = pytest.mark.isaac


@pytest.mark.parametrize("escapes", [False, True])
def test_a_draw_follows_its_seed_in_any_slot_and_leaves_the_global_generator_alone(escapes):
    import torch

    from simgate.isaac_tasks.seeding.calls import GlobalStreams, SeededCalls  # noqa: TID251

    device = engine_device().name

    def values_for(seeds):
        values = torch.zeros(len(seeds), device=device)

        def draw(env_ids):
            if escapes:  # This has no row for each environment.
                values[env_ids] = torch.rand(101, device=device).mean()
            else:
                values[env_ids] = torch.rand(len(env_ids), device=device)

        calls = SeededCalls(SimpleNamespace(device=device, num_envs=len(seeds)))
        calls.may_split = True
        calls.set_seeds(np.array(seeds))
        streams = GlobalStreams(device)
        for _ in range(2):  # The first call finds out whether the draw escapes.
            calls.run("reset", draw, calls.as_ids(slice(None)))
        assert bool(calls.escaping) == escapes
        assert not streams.have_moved()
        return values.tolist()

    first, second, third = values_for([5, 6, 7])
    assert len({first, second, third}) == 3
    assert values_for([7, 5]) == [third, first]
