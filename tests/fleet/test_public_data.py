"""Ingest gives the answers in the public data's README."""

import pytest

from simgate.fleet.store import FleetStore


def test_the_imitation_trials_need_no_mapping(workspace, simgate, public_data):
    answer = simgate("ingest", public_data / "trials/so101_chanier/saisie_imitation")
    assert (answer["trials"], answer["incidents"]["total"]) == ({"new": 35, "total": 35, "successes": 21}, 0)
    assert [(row["checkpoint"], row["trials"]) for row in answer["unmatched"]] == [("colab_model_lowres", 35)]
    by_file = FleetStore(workspace.fleet).trials().group_by("source").agg("success").sort("source")["success"]
    assert [(sum(outcomes), len(outcomes)) for outcomes in by_file] == [(6, 10), (9, 10), (6, 10), (0, 5)]


def test_a_success_that_carries_a_failure_code_is_no_incident(workspace, simgate, public_data):
    folder = public_data / "trials/so101_chanier/saisie_imitation"
    answer = simgate("ingest", folder, "--source", "so101-imitation", "--set", "split=calibration")
    assert answer["incidents"]["by_type"] == {"grip_loss": 5, "misplacement": 1, "missed_grasp": 2, "unclassified": 6}


@pytest.mark.parametrize(
    ("flags", "successes"), [(("--set", "checkpoint=script"), 56), (("--source", "so101-pipeline"), 55)]
)
def test_the_pipeline_trials_count_once_each_though_their_numbers_repeat(
    workspace, simgate, public_data, flags, successes
):
    answer = simgate("ingest", public_data / "trials/so101_chanier/saisie_pipeline", *flags)
    assert answer["trials"] == {"new": 78, "total": 78, "successes": successes}


def test_single_rollouts_keep_real_apart_from_simulated(workspace, simgate, public_data):
    answer = simgate("ingest", public_data / "paired/tri_lbm_trials.csv")
    assert (answer["trials"]["total"], answer["quarantined"]) == (4486, 0)
    assert set(FleetStore(workspace.fleet).trials()["origin"]) == {"real", "synthetic"}


@pytest.mark.parametrize(
    ("bag", "messages", "incidents"),
    [
        ("rosbag2_talker/mcap", 10, {}),
        ("rosbag2_talker/sqlite3", 10, {}),
        ("pr2_ros1/joint_states_indexed.bag", 1598, {}),
        ("lichtblick/example_logs.mcap", 1000, {"log_error": 1}),
    ],
)
def test_each_bag_gives_its_messages(workspace, simgate, public_data, bag, messages, incidents):
    answer = simgate("ingest", public_data / "bags" / bag)
    assert (answer["rows"]["taken"], answer["quarantined"], answer["incidents"]["by_type"]) == (messages, 0, incidents)
    if incidents:
        assert simgate("incidents")["incidents"][0]["description"].startswith("125 error messages")


@pytest.mark.parametrize("logs", ["lerobot_v21_koch_screwdriver", "so101_trajectories", "ur_rtde"])
def test_a_healthy_real_log_has_no_incident(workspace, simgate, public_data, logs):
    answer = simgate("ingest", public_data / "logs" / logs)
    assert answer["rows"]["taken"] > 0 and answer["incidents"]["total"] == 0
