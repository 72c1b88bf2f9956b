"""An expectation passes only what it should, and names both values where it fails."""

import math

import pytest

from simgate.conformance.expectations import Mismatch, expect_all, expect_between, expect_close


def test_a_value_may_be_off_by_an_amount_or_a_share_or_else_only_by_rounding():
    expect_close("x", 1.09, 1, within=0.1)
    expect_close("x", [109, 91], 100, share=0.1)
    expect_close("x", 0.1 + 0.2, 0.3)
    with pytest.raises(Mismatch, match=r"^x: expected 0.3 ± 3e-07, and measured 0.30001\.$"):
        expect_close("x", 0.30001, 0.3)


def test_the_worst_value_of_an_array_is_named():
    with pytest.raises(Mismatch, match=r"^x, at index 2 of 3: expected 3 ± 0.1, and measured 5\.$"):
        expect_close("x", [1, 2.5, 5], [1, 2, 3], within=0.1)


@pytest.mark.parametrize("measured", [math.nan, None, [], [1, math.nan], [1, math.inf]])
def test_what_was_not_measured_is_close_to_nothing(measured):
    with pytest.raises(Mismatch):
        expect_close("x", measured, 1, within=1e9)


@pytest.mark.parametrize("measured", [0, 1, math.nan, None])
def test_bounds_are_strict_and_need_a_number(measured):
    with pytest.raises(Mismatch, match="expected more than 0 and less than 1, and measured"):
        expect_between("x", measured, 0, 1)


@pytest.mark.parametrize("flags", [[True, False], []])
def test_all_means_at_least_one_and_every_one(flags):
    with pytest.raises(Mismatch):
        expect_all("x", flags)
