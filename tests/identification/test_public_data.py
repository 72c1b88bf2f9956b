"""Identification gives the answers in the public data's README."""

import pytest


def test_the_koch_arm_lags_by_two_or_three_frames(workspace, simgate, public_data):
    dataset = public_data / "logs/lerobot_v21_koch_screwdriver"
    joints = simgate("identify", dataset)["joints"]
    assert [30 * joint["lag_s"] for joint in joints] == pytest.approx([2, 3, 2, 3, 3, 2], abs=1)
    assert all(0.84 / 1.05 < joint["gain"] < 0.98 * 1.05 for joint in joints)
    assert simgate("ingest", dataset)["rows"]["taken"] == 1217


def test_the_circle_pins_the_lag_down_and_the_wobbly_line_does_not(workspace, simgate, public_data):
    circle, wobble = (
        simgate("identify", public_data / f"logs/so101_trajectories/{name}.csv") for name in ("circle", "wobble_line")
    )
    assert [joint["lag_s"] for joint in circle["joints"][:4]] == pytest.approx([0.135] * 4, abs=0.017)
    assert circle["joints"][5]["lag_s"] is None and "degrees" in circle.err
    (low, high), (near_low, near_high) = (answer["joints"][0]["intervals"]["lag_s"] for answer in (wobble, circle))
    assert high - low > 3 * (near_high - near_low)


def test_the_still_arm_has_no_incident_and_cannot_be_identified(workspace, simgate, public_data):
    answer = simgate("ingest", log := public_data / "logs/ur_rtde/robot_data.csv")
    assert (answer["rows"]["taken"], answer["incidents"]["total"]) == (256, 0)
    refused = simgate("identify", log)
    assert refused.status == 2 and "the arm never moves" in refused.err
