"""Decide which wave and which slot of a `WaveEnv` each episode runs in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from simgate.arrays import Ints
from simgate.tasks.wave_env import WaveEnv


@dataclass(frozen=True)
class Wave:
    """Some episodes that start together."""

    episodes: list[int]
    """Their positions among all the episodes."""
    slots: Ints
    """The slot of each."""
    layout_slots: Ints
    layout_seeds: list[int]
    """These two are for `WaveEnv.lay_out`. Waves that are paired have the same, even if one lacks some episodes."""


def plan_waves(env: WaveEnv, seeds: Sequence[int]) -> Iterator[Wave]:
    """Put the episodes that have these seeds into waves, each in a slot of the variant that its seed draws.

    They go in the order of their seeds, which are hashes. So no checkpoint or scenario gets a part of the scene to
    itself. If the environment pairs waves, the episodes of one seed take the same slot in successive waves.
    """
    if not env.pairs_waves:
        # Episodes that share a seed are shuffled. Otherwise one of two checkpoints would get all the even slots.
        order = np.lexsort((np.random.default_rng(0).random(len(seeds)), np.array(seeds))).tolist()
        ordered_seeds = [seeds[episode] for episode in order]
        for positions, slots in _fill_slots(env, ordered_seeds):
            episodes = [order[position] for position in positions]
            yield Wave(episodes, slots, slots, [ordered_seeds[position] for position in positions])
        return

    episodes_by_seed = defaultdict(list)
    for episode in np.argsort(seeds, kind="stable").tolist():
        episodes_by_seed[seeds[episode]].append(episode)
    distinct_seeds = list(episodes_by_seed)
    for positions, slots in _fill_slots(env, distinct_seeds):
        layout_seeds = [distinct_seeds[position] for position in positions]
        for turn in zip_longest(*(episodes_by_seed[seed] for seed in layout_seeds)):
            has_episode = [episode is not None for episode in turn]
            episodes = [episode for episode in turn if episode is not None]
            yield Wave(episodes, slots[has_episode], slots, layout_seeds)


def _fill_slots(env: WaveEnv, seeds: list[int]) -> Iterator[tuple[list[int], Ints]]:
    """Yield the positions in `seeds` that each wave takes, with their slots."""
    variants = env.variants_of(seeds)
    wave_numbers = np.zeros(len(seeds), dtype=np.intp)
    slots = np.zeros(len(seeds), dtype=np.intp)
    for variant in np.unique(variants):
        positions = np.flatnonzero(variants == variant)
        fitting_slots = np.flatnonzero(env.slot_variants == variant)
        wave_numbers[positions], ranks = np.divmod(np.arange(len(positions)), len(fitting_slots))
        slots[positions] = fitting_slots[ranks]
    for wave_number in np.unique(wave_numbers):
        positions = np.flatnonzero(wave_numbers == wave_number)
        yield positions.tolist(), slots[positions]
