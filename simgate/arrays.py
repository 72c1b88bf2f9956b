"""Names for the array types that cross module borders."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
"""A NumPy array of 64-bit floats."""
Ints = NDArray[np.intp]
"""A NumPy array of integers, such as the indices of slots."""
Bools = NDArray[np.bool_]
"""A NumPy array of flags."""
Observations = dict[str, Floats]
"""Named channels, each of shape (slots, width)."""
