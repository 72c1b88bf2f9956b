"""Names for the array types that cross module borders."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Observations = dict[str, Floats]
"""Named channels, each of shape (slots, width)."""
