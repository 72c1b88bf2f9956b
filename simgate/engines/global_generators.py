"""The random generators that a whole process shares: Python's, NumPy's, and torch's once it is imported."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

BUILD_SEED = 0
"""The seed under which a task is imported and built, so that what it draws is the same in every slot and worker."""


def seed_globals(seed: int) -> None:
    """Seed all the global generators."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def scramble_globals() -> None:
    """Seed the global generators unpredictably, which exposes any code that draws from them."""
    seed_globals(random.SystemRandom().getrandbits(32))


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators for the block alone. Afterwards they go on as if it had drawn nothing."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch = sys.modules.get("torch")
    torch_state = torch.default_generator.get_state() if torch else None
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.default_generator.set_state(torch_state)
