"""Measure how often a served model's fingerprint notices a change, on synthetic answers.

Usage: python benchmarks/fingerprints.py

A model has 7 action values, with a standard deviation of 1 between requests. Its noise is normal, and is the same all
through a chunk, which is the worst case. A change moves each request's answer by a normal draw of its own.
"""

import numpy as np

from simgate.policies.servers.fixed_requests import REPEATS, SCALES
from simgate.stats.answers import answers_differ, tells_requests_apart

WIDTH = 7
TRIES = 400
NOISES = (0.0, 0.1, 0.3, 1.0, 2.0)
CHANGES = (0.0, 0.05, 0.2, 0.5, 1.4)
"""A change of 1.4 is as far as a model that has nothing in common."""


def main() -> None:
    """Print a table with a row for each noise, and a column for each change."""
    rng = np.random.default_rng(0)

    def draw(repeats: int) -> np.ndarray:
        return np.tile(rng.normal(size=(len(SCALES), repeats, WIDTH)), 3)

    print("noise", *(f"change {change:g}" for change in CHANGES), "too noisy", sep=" | ")
    for noise in NOISES:
        noticed = np.zeros(len(CHANGES))
        untelling = 0
        for _ in range(TRIES):
            means = draw(1)
            recorded = means + noise * draw(REPEATS)
            noticed += [answers_differ(recorded, means + size * draw(1) + noise * draw(REPEATS)) for size in CHANGES]
            untelling += not tells_requests_apart(recorded)
        print(noise, *(f"{count / TRIES:.0%}" for count in (*noticed, untelling)), sep=" | ")


if __name__ == "__main__":
    main()
