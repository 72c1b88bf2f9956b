"""What the faults that put things and people in the cell must do.

A batched task builds these props itself, so for that kind of task they are checked on the built-in ones.
"""

import math

import numpy as np

from simgate.conformance.bench_parts import TARGET_RAD
from simgate.conformance.cases.case import CaseList
from simgate.conformance.cases.mechanics import (
    angles_rad,
    moved_m,
    shove,
)
from simgate.conformance.expectations import expect_all, expect_between, expect_close
from simgate.rollout.loop.traces import TracedOutcome

PICK_PLACE = "ur3-pick-place"
AISLE = "aisle-crossing"
TIME_LIMITS_S = {PICK_PLACE: 0.5, AISLE: 1.5}
"""How long a case runs on each built-in task."""

_PERSON_DISTANCE = "@measured.person_distance_m"

cases = CaseList()


@cases.add("obstacle", {"height_m": 0.5})
def _obstacle_stops_the_arm(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the arm's last angle in rad", angles_rad(episode)[-1], math.atan2(0.07, 0.4), within=0.02)
    expect_between("contacts", episode.contacts, above=0)
    expect_close("contacts with no obstacle", plain.contacts, 0)


@cases.add("clutter", {"count": 4, "gap_m": 0}, {"push": {"force_n": 4}}, task=PICK_PLACE)
@cases.add("clutter", {"count": 4, "gap_m": 0}, {"push": shove("part", 1.2)})
def _part_hits_the_clutter(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_between("contacts", episode.contacts, above=0)


@cases.add("person", {"x_m": 0.7, "y_m": 0.19, "height_m": 0.3, "speed_m_s": 2})
def _person_reaches_toward_the_arm(episode: TracedOutcome, plain: TracedOutcome) -> None:
    tip_m = 0.4 * np.array([math.cos(TARGET_RAD), math.sin(TARGET_RAD)])
    expected_m = math.dist(tip_m, (0.74, 0.19)) - 0.06
    expect_close("the person's last distance in m", episode.trace[_PERSON_DISTANCE][-1], expected_m, within=0.005)
    expect_all("episodes with no person that measure no distance", [plain.person_distance_m is None])


@cases.add("walker", {"x_m": 0.5, "passes_s": 1, "speed_m_s": 1})
def _walker_meets_the_arm(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_between("the force on the walker in N", episode.person_force_n, above=1)
    expect_close("the walker's least distance in m", episode.person_distance_m, 0)


@cases.add("obstacle", {"height_m": 0.12}, task=PICK_PLACE)
def _obstacle_has_that_height(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the obstacle's height in m", episode.trace["true.obstacle_pos"][-1, 2], 0.12)


@cases.add("person", {"x_m": 0.6, "speed_m_s": 2}, task=PICK_PLACE)
def _person_reaches_that_far(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the person's last x in m", episode.trace["true.person_pos"][-1, 0], 0.6, within=0.02)
    expect_between("the person's least distance in m", episode.person_distance_m, 0, 0.35)


@cases.add("part_size", {"scale": 1.5}, task=PICK_PLACE)
def _part_stands_higher(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the height of the part's middle in m", episode.trace["true.part_pos"][:, 2], 0.03, within=1e-3)


@cases.add("part_shape", {"shape": "sphere"}, {"push": {"force_n": 0.1, "heading_rad": 0}}, task=PICK_PLACE)
def _sphere_rolls_where_a_cube_would_stay(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expected_m = 5 / 7 * 0.1 / 0.25 * TIME_LIMITS_S[PICK_PLACE] ** 2 / 2
    expect_close("the part's roll in m", moved_m(episode, "part_pos")[0], expected_m, share=0.1)


@cases.add("walker", {"x_m": 0.4, "passes_s": 1, "speed_m_s": 3}, task=AISLE)
def _walker_passes_on_time(episode: TracedOutcome, plain: TracedOutcome) -> None:
    nearest_tick = int(episode.trace[_PERSON_DISTANCE].argmin())
    expect_between("the tick at which the walker is nearest", nearest_tick, 8, 13)
