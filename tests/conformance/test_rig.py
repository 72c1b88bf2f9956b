"""Every fault has its physical effect on every engine that declares it, and an engine that gets one wrong is caught."""

from dataclasses import replace

import pytest

from simgate.conformance.bench import BENCH
from simgate.conformance.rig import BENCH_KINDS, ON_PHYSX, PLAIN, PLAIN_WITH_CAMERA, Rig
from simgate.faults.catalogue import FAULTS
from tests.support.conformance import documented

ON_A_MODEL = BENCH_KINDS[0]


@pytest.mark.parametrize(
    "bench",
    [
        pytest.param(bench, id=bench.title, marks=[pytest.mark.isaac] * (bench.engine == "isaaclab"))
        for bench in BENCH_KINDS
    ],
)
def test_each_declared_fault_has_its_effect_and_is_in_the_table(bench, tmp_path, monkeypatch, opengl, subtests):
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path))
    rig = Rig(tmp_path, bench)
    for fault in rig.offered_faults:
        with subtests.test(fault):
            assert rig.problem_with(fault) is None
            case = rig.cases[fault]
            if case.task == BENCH:  # An engine that ignored the fault would not pass.
                rig.results[fault] = rig.results[PLAIN_WITH_CAMERA if case.uses_camera else PLAIN]
                assert "expected" in rig.problem_with(fault)
    assert documented()[bench.title] == set(rig.offered_faults), "Run `python -m tests.support.conformance`."


@pytest.mark.isaac
@pytest.mark.exhaustive
def test_the_scene_for_physx_has_the_predicted_physics_on_newton(tmp_path, monkeypatch):
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path))
    rig = Rig(tmp_path, replace(ON_PHYSX, keys={**ON_PHYSX.keys, "id": "ConformanceBench-PhysX-OnNewton-v0"}))
    assert {"push", "payload", "centre_of_mass", "weak_gain", "joint_friction"} <= set(rig.offered_faults)
    assert {fault: rig.problem_with(fault) for fault in rig.offered_faults} == dict.fromkeys(rig.offered_faults)


def test_each_fault_is_declared_by_some_engine():
    assert set().union(*documented().values()) == set(FAULTS)


def test_wrong_physics_is_reported_with_what_was_expected_and_measured(tmp_path):
    rig = Rig(tmp_path, ON_A_MODEL, can_render=False)
    model = tmp_path / "tasks" / BENCH / "bench.xml"
    model.write_text(model.read_text().replace('friction="0.5" rgba="0.9', 'friction="0.4" rgba="0.9'))

    assert "glare" not in rig.offered_faults
    assert rig.problem_with("push").startswith("the crate's slide in m: expected 0.5475 ± 0.044, and measured 1.0")
    assert rig.problem_with("weak_gain") is None


def test_an_episode_that_ends_early_passes_nothing(tmp_path):
    rig = Rig(tmp_path, ON_A_MODEL, can_render=False)
    for fault in ("slip", "weak_gain"):
        whole = rig.results[fault]
        first_ticks = {name: values[:6] for name, values in whole.trace.items()}
        rig.results[fault] = replace(whole, duration_s=0.2, trace=first_ticks)

    assert rig.problem_with("slip") == "expected a whole episode, and measured one of 0.2 s."
    assert "expected the shape (26,), and measured (6,)" in rig.problem_with("weak_gain")
