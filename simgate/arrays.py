"""Names for the array types that cross module borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
"""A NumPy array of 64-bit floats."""
Ints = NDArray[np.intp]
"""A NumPy array of integers, such as the indices of slots."""
Bools = NDArray[np.bool_]
"""A NumPy array of flags."""
Texts = NDArray[Any]
"""A NumPy array of Python strings, (slots,)."""
Observations = dict[str, Floats]
"""Named channels, each of shape (slots, width). The channel `INSTRUCTION` is `Texts`."""
INSTRUCTION = "instruction"
"""The observation that tells a policy its task in words."""
