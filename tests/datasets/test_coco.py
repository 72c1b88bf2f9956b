"""COCO labels describe the masks that they come from."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simgate.datasets.coco import run_lengths
from simgate.datasets.features import bounding_boxes


@given(arrays(np.uint8, (2, 5, 7), elements=st.integers(0, 3)))
def test_boxes_and_run_lengths_describe_their_masks(labels):
    boxes = bounding_boxes(labels, 4)
    for frame, thing in np.ndindex(2, 4):
        rows, columns = np.nonzero(mask := labels[frame] == thing + 1)
        box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] if mask.any() else [0] * 4
        lengths = run_lengths(mask)
        assert boxes[frame, thing].tolist() == box
        assert (mask == np.repeat(np.arange(len(lengths)) % 2, lengths).reshape(7, 5).T).all()
