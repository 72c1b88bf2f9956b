"""What the faults of bodies and contacts must do."""

import math

import numpy as np

from simgate.conformance.bench_parts import GRAVITY, HALF_M
from simgate.conformance.cases.case import CaseList
from simgate.conformance.cases.mechanics import (
    expect_slide,
    moved_m,
    shove,
    slide_m,
)
from simgate.conformance.expectations import expect_between, expect_close
from simgate.rollout.loop.traces import TracedOutcome

cases = CaseList()


@cases.add("push", shove())
def _push_slides_the_crate(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_slide(episode, slide_m(6))
    expect_close("the crate's slide with no push in m", moved_m(plain, "crate")[1], 0, within=1e-3)


@cases.add("friction", {"target": "crate", "coefficient": 0.2}, {"push": shove(force_n=3)})
def _crate_slides_with_that_friction(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_slide(episode, slide_m(3, friction=0.2))


@cases.add("slip", {"target": "part", "coefficient": 0.1, "onset_s": 0.48}, {"push": shove("part", 0.4)})
def _part_slides_only_from_the_onset(episode: TracedOutcome, plain: TracedOutcome) -> None:
    places_m = episode.trace["true.part"][:, 1]
    expect_close("the part's slide before the onset in m", places_m[12] - places_m[0], 0, within=0.003)
    expected_m = (0.4 / 0.2 - 0.1 * GRAVITY) * 0.48**2 / 2
    expect_close("the part's slide in m", places_m[-1] - places_m[0], expected_m, share=0.2)


@cases.add("payload", {"target": "crate", "mass_kg": 0.5}, {"push": shove(force_n=3)})
def _crate_has_that_mass(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_slide(episode, slide_m(3, mass_kg=0.5))


@cases.add("added_mass", {"target": "crate", "mass_kg": 1.0}, {"push": shove(force_n=12)})
def _crate_has_both_masses(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_slide(episode, slide_m(12, mass_kg=2))


@cases.add("centre_of_mass", {"target": "ball", "share": 0.6})
def _ball_rolls_half_a_turn(episode: TracedOutcome, plain: TracedOutcome) -> None:
    """Check that the ball rolls until its mass is below its middle, and on to the other side."""
    away_m = np.linalg.norm(episode.trace["true.ball"][:, :2] - (-2, 0), axis=1)
    expect_close("the ball's farthest roll in m", away_m.max(), math.pi * HALF_M, share=0.15)
    expect_close("a balanced ball's roll in m", moved_m(plain, "ball"), 0, within=1e-3)


@cases.add("contact_stiffness", {"target": "ball", "share": 0.1})
def _ball_sinks_deeper(episode: TracedOutcome, plain: TracedOutcome) -> None:
    sunk_m = HALF_M - episode.trace["true.ball"][-1, 2]
    usually_m = HALF_M - plain.trace["true.ball"][-1, 2]
    expect_between("the ball's depth in the floor in m", sunk_m, 4 * usually_m, 11 * usually_m)


@cases.add("restitution", {"target": "ball", "coefficient": 0.6}, {"parameters": {"ball_z_m": 0.35}})
def _ball_bounces(episode: TracedOutcome, plain: TracedOutcome) -> None:
    bounce_m = episode.trace["true.ball"][8:, 2].max() - HALF_M
    expect_close("the ball's restitution", math.sqrt(max(bounce_m, 0) / 0.3), 0.6, within=0.15)


@cases.add("part_size", {"target": "crate", "scale": 1.5})
def _crate_stands_higher(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the height of the crate's middle in m", episode.trace["true.crate"][:, 2], 1.5 * HALF_M, within=1e-3)


@cases.add("part_pose", {"target": "crate", "x_m": 0.2, "y_m": -0.1})
def _crate_lies_elsewhere(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the crate's position in m", episode.trace["true.crate"][-1], [-0.8, -0.1, HALF_M], within=1e-3)


@cases.add("parameters", {"ball_z_m": 0.4})
def _ball_starts_in_the_air(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the ball's first height in m", episode.trace["true.ball"][0, 2], 0.42, within=0.04)
    expect_close("the ball's default height in m", plain.trace["true.ball"][0, 2], HALF_M)
