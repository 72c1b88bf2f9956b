"""Only comparable trials and episodes are paired to judge the simulator."""

from tests.support.episodes import scenario
from tests.support.gate_evidence import episodes, evidence, judge, trials


def test_only_held_out_trials_of_mirrored_strata_are_compared():
    real = (
        trials("new", 20)
        + trials("new", 0, 50, stratum="unmirrored")
        + trials("new", 0, 50, batch=2, split="calibration")
    )
    [found] = evidence(real=real).validity.tasks
    [point] = [point for point in found.points if point.policy == "new"]
    assert (found.level, point.real, point.real_trials) == ("gate", 1.0, 20)


def test_a_checkpoint_that_skipped_a_stratum_is_left_out_with_the_reason():
    library = [
        scenario(name="nominal", mirrors="nominal"),
        scenario({"payload": {"mass_kg": 1}}, "heavy", mirrors="Heavy part"),
    ]
    sim = episodes("new", "heavy", 100, failures=50, use="correlation")
    [found] = evidence(
        sim=sim, real=trials("new", 90) + trials("new", 0, 10, "heavy-part"), library=library
    ).validity.tasks
    assert [(point.real, point.sim) for point in found.points] == [(0.5, 0.75)]
    assert (found.level, found.left_out["a"]) == ("unknown", "it has no held-out trial in heavy-part")


def test_errors_in_the_compared_episodes_leave_the_level_in_doubt():
    broken = episodes("old") + episodes("old", count=100, errors=1, use="correlation")
    assert judge(baseline=broken, real=trials("new", 60) + trials("old", 20))[1]["simulator"] == "insufficient"
