"""Each camera fault has its effect on the images of a running simulator, on each engine."""

import numpy as np
import pytest

from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.capture import CaptureOptions
from simgate.workspace.settings import GateSettings
from simgate.zoo.ur3.cell import CAMERA
from tests.support.episodes import play, record, steady
from tests.support.paths import EXAMPLE
from tests.support.workspaces import checkout

STILL, SWEEP = steady(0, 0, 0, 0, -1), steady(1, 0, 0, 0, -1)


def images(camera, faults=None, policy=STILL, seconds=0.05):
    """The last colours, from 0 to 1, and depths."""
    run = record(camera, policy, faults, seconds)
    return run["rgb"][-1] / 255, run["depth"][-1]


def red(rgb):
    return rgb[..., 0] > 2 * rgb[..., 1:].max(axis=-1)


def part_px(rgb):
    """(episodes, 2): right of and below the centre."""
    return np.array([np.argwhere(mask).mean(axis=0)[::-1] - 47.5 for mask in red(rgb)])


def test_the_part_is_where_the_cameras_geometry_puts_it(camera):
    run, (eye, axes) = record(camera, STILL, seconds=0.05), CAMERA.pose()
    assert (run["rgb"].dtype, run["rgb"].shape[2:], run["depth"].dtype) == (np.uint8, (96, 96, 3), np.float32)
    right, up, back = ((run["part_pos"][0] - eye) @ axes).T
    assert part_px(run["rgb"][0] / 255) == pytest.approx(np.c_[right, -up] * CAMERA.focal_px / -back[:, None], abs=1.0)
    nearer_m = -back - [depth[red(rgb / 255)].mean() for rgb, depth in zip(run["rgb"][0], run["depth"][0], strict=True)]
    assert nearer_m == pytest.approx(0.018, abs=0.006)


def test_dim_light_scales_the_light(camera):
    usual, dim = images(camera)[0], images(camera, {"dim_light": {"light_share": 0.25}})[0]
    assert (dim**2.2).sum() / (usual**2.2).sum() == pytest.approx(0.25, rel=0.02)


def test_glare_whitens_a_spot_and_darkens_nothing(camera):
    usual, glared = images(camera)[0], images(camera, {"glare": {"strength": 2, "radius": 0.1}})[0]
    white = (glared == 1).all(axis=3).mean(axis=(1, 2))
    assert (glared >= usual - 0.005).all() and (white > 0.03).all() and (white < 0.2).all()


def test_a_shadow_takes_its_share_of_the_light_from_a_band(camera):
    usual, shaded = images(camera)[0], images(camera, {"shadow": {"darkness": 0.6, "width_m": 0.1}})[0]
    left = (shaded.sum(axis=3) / np.maximum(usual.sum(axis=3), 0.01))[usual.sum(axis=3) > 1] ** 2.2
    assert np.quantile(left, [0.05, 0.6]) == pytest.approx([0.4, 1.0], abs=0.03)


def test_another_colour_changes_the_part_and_nothing_else(camera):
    usual, blue = images(camera)[0], images(camera, {"colour": {"red": 0, "green": 0, "blue": 1}})[0]
    assert ((usual != blue).any(axis=3) == red(usual)).all() and (red(blue[..., ::-1]) >= red(usual)).all()


def test_a_texture_covers_half_of_the_table(camera):
    usual, chequered = images(camera)[0], images(camera, {"texture": {"target": "table", "contrast": 1}})[0]
    changed = (usual != chequered).any(axis=3)
    assert changed[:, 75:].mean() == pytest.approx(0.5, abs=0.07) and not changed[red(usual)].any()


def test_an_occlusion_hides_its_share_of_both_images(camera):
    rgb, depth = images(camera, {"occlusion": {"share": 0.3}})
    hidden = (np.abs(rgb - 0.1) < 0.003).all(axis=3) & (depth == 0)
    assert hidden.mean(axis=(1, 2)) == pytest.approx(0.3, abs=0.02)


def test_a_turned_camera_shifts_the_image(camera):
    shift = part_px(images(camera, {"camera_pose": {"turn_rad": 0.05}})[0]) - part_px(images(camera)[0])
    assert np.linalg.norm(shift, axis=1).max() == pytest.approx(0.05 * CAMERA.focal_px, abs=1.0)


def test_a_longer_focal_length_enlarges_the_part(camera):
    zoomed = images(camera, {"camera_intrinsics": {"focal_error": 0.3}})[0]
    assert red(zoomed).sum() / red(images(camera)[0]).sum() == pytest.approx(1.3**2, rel=0.12)


def test_a_barrel_lens_pulls_the_edge_inward(camera):
    aside = {"part_pose": {"x_m": 0.09, "y_m": -0.09}}
    straight, bent = (
        np.linalg.norm(part_px(images(camera, aside | faults)[0]), axis=1) / 48
        for faults in ({}, {"lens_distortion": {"k": 0.3}})
    )
    assert bent * (1 + 0.3 * bent**2) == pytest.approx(straight, abs=0.015) and (straight - bent).min() > 0.04


def test_motion_blur_smears_what_moves_and_not_what_stands(camera):
    sharp, blurred = (images(camera, faults, SWEEP, 0.2)[0] for faults in ({}, {"motion_blur": {"seconds": 0.1}}))
    changed = np.abs(sharp - blurred).max(axis=3) > 0.05
    assert changed[:, :25].mean() > 0.1 and not changed[:, 70:].any()
    shaken = images(camera, {"motion_blur": {"seconds": 0.05, "shake_rad_s": 1.0}})[0]
    assert np.square(np.diff(shaken, axis=2)).sum() < 0.6 * np.square(np.diff(images(camera)[0], axis=2)).sum()


def test_a_rolling_shutter_shows_an_earlier_moment_at_the_top(camera):
    usual = record(camera, SWEEP, seconds=0.2)["rgb"] / 255
    rolled = images(camera, {"rolling_shutter": {"seconds": 0.1}}, SWEEP, 0.2)[0]
    assert np.abs(rolled[:, 0] - usual[-3, :, 0]).max() < 0.02 < 0.1 < np.abs(rolled[:, 0] - usual[-1, :, 0]).max()
    assert np.abs(rolled[:, -1] - usual[-1, :, -1]).max() < 0.02


def test_pixel_noise_has_its_standard_deviation(camera):
    usual, noisy = images(camera)[0], images(camera, {"pixel_noise": {"std": 0.03}})[0]
    assert (noisy - usual)[(usual > 0.1) & (usual < 0.9)].std() == pytest.approx(0.03, rel=0.05)


def test_depth_noise_grows_with_the_square_of_the_distance(camera):
    usual, noisy = images(camera)[1], images(camera, {"depth_noise": {"std_m": 0.02}})[1]
    assert ((noisy - usual)[usual > 0] / usual[usual > 0] ** 2).std() == pytest.approx(0.02, rel=0.05)


def test_depth_holes_take_their_share(camera):
    usual, holed = images(camera)[1], images(camera, {"depth_holes": {"share": 0.25}})[1]
    assert (holed[usual > 0] == 0).mean() == pytest.approx(0.25, abs=0.03)


def test_a_late_or_frozen_image_is_an_earlier_frame(camera):
    faults = {
        "observation_latency": {"target": "rgb", "seconds": 0.1},
        "sensor_frozen": {"target": "depth", "onset_s": 0.05},
    }
    usual, late = record(camera, SWEEP, seconds=0.25), record(camera, SWEEP, faults, 0.25)
    assert (late["rgb"][4] != usual["rgb"][2]).mean() < 0.001 < 0.01 < (late["rgb"][4] != usual["rgb"][4]).mean()
    assert (late["depth"][4] == late["depth"][1]).all() and (late["depth"][1] != late["depth"][0]).any()


def test_the_policy_that_looks_succeeds_until_the_light_fails(camera):
    policy = load_policy(read_checkpoint(EXAMPLE / "vision" / "by-sight", checkout()).policy_spec(checkout()))
    outcomes = play(camera, policy, {"dim_light": {"light_share": {"choice": [0.01, 1]}}}, detail="all", time_limit_s=3)
    lit = [bool(outcome.trace["rgb"].max() > 100) for outcome in outcomes]
    assert [outcome.success for outcome in outcomes] == lit and 2 < sum(lit) < 8


def test_a_capture_labels_each_thing_and_has_its_pose_and_contacts(camera):
    spec, images = camera.spec, ["depth", "rgb@labels"]
    limits = GateSettings().violation_limits
    capture = CaptureOptions(limits, [], ["part"], ["part/table"], [], [], images, spec.things, privileged=False)
    [outcome] = play(camera, steady(0, 0, 0, 0, -1), count=1, detail=capture, time_limit_s=0.3)
    labels, depth_m = outcome.trace["@image.rgb@labels"][-1], outcome.trace["@image.depth"][-1]
    assert {spec.things[number - 1] for number in np.unique(labels) if number} == {"robot", "table", "bin", "part"}
    away_m = np.linalg.norm(outcome.trace["true.poses"][-1, :3] - CAMERA.eye)
    assert np.median(depth_m[labels == spec.things.index("part") + 1]) == pytest.approx(away_m - 0.02, abs=0.015)
    assert outcome.trace["true.forces_n"][-1, 0] == pytest.approx(0.25 * 9.81, rel=0.1)
