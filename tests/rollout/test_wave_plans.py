"""Which wave and which slot each episode gets."""

from types import SimpleNamespace

import numpy as np
import pytest

from simgate.tasks.waves import plan_waves


def scene(slot_variants, pairs_waves=False):
    """Return the little of a `WaveEnv` that a plan reads. A seed's variant is its remainder."""
    variant_count = max(slot_variants) + 1
    return SimpleNamespace(
        slot_variants=np.array(slot_variants),
        pairs_waves=pairs_waves,
        variants_of=lambda seeds: np.array(seeds) % variant_count,
    )


@pytest.mark.parametrize("pairs_waves", [False, True])
def test_each_episode_runs_once_in_a_slot_of_its_variant(pairs_waves):
    rng = np.random.default_rng(0)
    for _ in range(100):
        variant_count = rng.integers(1, 5)
        slot_variants = rng.permutation([*range(variant_count), *rng.integers(variant_count, size=rng.integers(9))])
        seeds = rng.integers(30, size=rng.integers(1, 60)).tolist()
        waves = list(plan_waves(scene(slot_variants.tolist(), pairs_waves), seeds))

        assert sorted(episode for wave in waves for episode in wave.episodes) == list(range(len(seeds)))
        for wave in waves:
            assert len(set(wave.slots.tolist())) == len(wave.episodes)
            assert slot_variants[wave.slots].tolist() == [seeds[episode] % variant_count for episode in wave.episodes]
            laid_out = dict(zip(wave.layout_slots.tolist(), wave.layout_seeds, strict=True))
            assert [laid_out[slot] for slot in wave.slots.tolist()] == [seeds[episode] for episode in wave.episodes]


def test_neither_checkpoint_gets_a_part_of_the_scene_to_itself():
    seeds = np.random.default_rng(0).integers(2**63, size=1024).tolist()
    [wave] = plan_waves(scene([0] * 2048), seeds + seeds)
    candidate_slots = wave.slots[np.array(wave.episodes) < 1024]
    assert np.mean(candidate_slots < 1024) == 0.5
    assert np.mean(candidate_slots % 2) == pytest.approx(0.5, abs=0.05)


def test_paired_waves_give_a_seed_the_same_slot_and_the_same_neighbours_for_both_checkpoints():
    candidate_seeds = [50, 10, 30, 20, 40]
    baseline_seeds = [20, 30, 50]  # Its other episodes are already stored.
    seeds = candidate_seeds + baseline_seeds
    places = {}
    for wave in plan_waves(scene([0] * 3, pairs_waves=True), seeds):
        for episode, slot in zip(wave.episodes, wave.slots.tolist(), strict=True):
            places.setdefault(seeds[episode], []).append((slot, wave.layout_seeds))
    assert places[20] == [(1, [10, 20, 30])] * 2
    assert places[50] == [(1, [40, 50])] * 2
