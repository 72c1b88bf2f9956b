"""What the faults of a camera must do to its image of the red crate."""

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.conformance.cases.case import CaseList
from simgate.conformance.expectations import expect_all, expect_between, expect_close
from simgate.faults.base import RGB
from simgate.rollout.loop.traces import TracedOutcome

_GAMMA = 2.2

cases = CaseList(uses_camera=True)


def _picture(episode: TracedOutcome) -> Floats:
    """Return the episode's last colour image."""
    picture: Floats = episode.trace[RGB][-1].astype(float)
    return picture


def _crate_mask(episode: TracedOutcome) -> Bools:
    red, green, _ = _picture(episode).transpose(2, 0, 1)
    mask: Bools = red > 2 * green + 20
    return mask


def _changed_pixels(episode: TracedOutcome, plain: TracedOutcome) -> Bools:
    return np.asarray((_picture(episode) != _picture(plain)).any(axis=2))


def _edge_energy(episode: TracedOutcome) -> float:
    return float(sum((np.diff(_picture(episode), axis=axis) ** 2).sum() for axis in (0, 1)))


@cases.add("camera_pose", {"turn_rad": 0.2})
@cases.add("rolling_shutter", {"seconds": 0.1, "shake_rad_s": 3})
@cases.add("lens_distortion", {"k": 0.3})
def _crate_is_in_other_pixels(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the crate's pixels", _crate_mask(episode).sum(), _crate_mask(plain).sum(), share=0.4)
    expect_between("pixels that the crate entered or left", (_crate_mask(episode) != _crate_mask(plain)).sum(), above=0)


@cases.add("camera_intrinsics", {"focal_error": 0.3})
def _crate_looks_larger(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the crate's pixels", _crate_mask(episode).sum(), 1.3**2 * _crate_mask(plain).sum(), share=0.25)


@cases.add("motion_blur", {"seconds": 0.1, "shake_rad_s": 2})
def _edges_are_softer(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_between("the energy of the edges", _edge_energy(episode), below=0.7 * _edge_energy(plain))


@cases.add("colour", {"target": "crate", "red": 0, "green": 0, "blue": 1})
def _only_the_crate_turns_blue(episode: TracedOutcome, plain: TracedOutcome) -> None:
    crate = _crate_mask(plain)
    expect_all("the crate's pixels that are blue", _picture(episode)[crate].argmax(axis=1) == 2)
    is_unchanged = _picture(episode) == _picture(plain)
    expect_between("the unchanged share of the background", is_unchanged[~crate].mean(), above=0.99)


@cases.add("texture", {"target": "crate", "contrast": 1})
def _only_the_crate_gets_a_pattern(episode: TracedOutcome, plain: TracedOutcome) -> None:
    crate = _crate_mask(plain)
    changed = _changed_pixels(episode, plain)
    expect_between("the changed share of the crate", changed[crate].mean(), 0.3, 0.7)
    expect_between("the changed share of the background", changed[~crate].mean(), below=0.01)


@cases.add("shadow", {"darkness": 0.9})
def _part_of_the_image_is_darker(episode: TracedOutcome, plain: TracedOutcome) -> None:
    shares = _picture(episode).sum(axis=2) / _picture(plain).sum(axis=2)
    expect_close("the brightness in the shadow, as a share", shares.min(), 0.1 ** (1 / _GAMMA), within=0.03)
    expect_close("the brightness outside the shadow, as a share", shares.max(), 1, within=0.03)


@cases.add("dim_light", {"light_share": 0.25})
def _whole_image_is_darker(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("a pixel's value", _picture(episode), _picture(plain) * 0.25 ** (1 / _GAMMA), within=1)


@cases.add("glare", {"strength": 2})
def _part_of_the_image_is_white(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_all("values that are no darker", _picture(episode) >= _picture(plain) - 1)
    expect_between("the share of white pixels", (_picture(episode) == 255).all(axis=2).mean(), above=0.1)


@cases.add("occlusion", {"share": 0.25})
def _that_share_is_hidden(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the share of changed pixels", _changed_pixels(episode, plain).mean(), 0.25, within=0.03)


@cases.add("pixel_noise", {"std": 0.05})
def _pixels_have_that_spread(episode: TracedOutcome, plain: TracedOutcome) -> None:
    spread = np.std(_picture(episode) - _picture(plain))
    expect_close("the standard deviation of a pixel's error", spread, 0.05 * 255, share=0.15)


@cases.add("depth_noise", {"std_m": 0.02})
def _depth_error_grows_with_the_square(episode: TracedOutcome, plain: TracedOutcome) -> None:
    noisy_m = episode.trace["depth"][-1]
    true_m = plain.trace["depth"][-1]
    spread_m = np.std((noisy_m - true_m) / true_m**2)
    expect_close("the standard deviation of the depth at 1 m, in m", spread_m, 0.02, share=0.1)


@cases.add("depth_holes", {"share": 0.3})
def _that_share_has_no_depth(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the share of pixels with no depth", (episode.trace["depth"] == 0).mean(), 0.3, within=0.1)
    expect_all("pixels that have a depth with no fault", plain.trace["depth"] != 0)
