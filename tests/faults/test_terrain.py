"""Terrain and loads act on a team's model as mechanics says."""

import math

import numpy as np
import pytest

from simgate.scenarios.draws import draw_episode
from tests.support.episodes import own_envs, play, record, scenario, steady
from tests.support.sled_task import write_sled

G = 9.81
COAST = steady(0)
either_way = pytest.mark.parametrize("by_pairs", [False, True], ids=["by contype", "by pairs"])


def sled(workspace, **keys):
    write_sled(workspace.root, **keys)
    return own_envs("sled")


def last_place(envs, faults, policy=COAST, **parameters):
    return record(envs, policy, faults, count=1, parameters=parameters)["true.place"][-1, 0]


@pytest.mark.parametrize(("angle", "heading"), [(0.3, 0), (0.6, 0), (-0.6, 0), (0.6, math.pi / 2)])
def test_a_sled_slides_down_a_slope_once_that_is_steeper_than_its_friction(workspace, angle, heading):
    place = last_place(sled(workspace), {"slope": {"target": "floor", "angle_rad": angle, "heading_rad": heading}})
    uphill = np.array([math.cos(heading) * math.cos(angle), math.sin(heading) * math.cos(angle), math.sin(angle)])
    slid_m = max(G * (math.sin(abs(angle)) - 0.5 * math.cos(angle)), 0) / 2
    assert place @ uphill == pytest.approx(-math.copysign(slid_m, angle), abs=0.05)


@either_way
def test_stairs_carry_what_lands_on_them_and_count_as_the_floor(workspace, by_pairs):
    stairs = {"stairs": {"rise_m": 0.1, "tread_m": 1, "count": 2, "start_m": 1}}
    envs = sled(workspace, by_pairs=by_pairs)
    for start_m, height_m in ((0.5, 0.02), (1.5, 0.12), (2.5, 0.22), (4.5, 0.22)):
        signals = record(envs, COAST, stairs, count=1, parameters={"start_m": start_m, "height_m": 0.25})
        assert signals["true.place"][-1, 0, 2] == pytest.approx(height_m, abs=0.003)
        assert signals["true.on_floor"][-1, 0].tolist() == [1, 1]


def test_stairs_stop_a_sled_and_take_the_floors_friction(workspace):
    envs = sled(workspace, objects={"floor": "floor"})
    stairs = {"stairs": {"rise_m": 0.1, "count": 1, "start_m": 0.5}}
    assert last_place(envs, stairs, launch_m_s=2.5)[0] < 0.31 < 0.6 < last_place(envs, {}, launch_m_s=2.5)[0]
    icy = stairs | {"friction": {"target": "floor", "coefficient": 0.05}}
    assert last_place(envs, icy, start_m=1, height_m=0.12, launch_m_s=1)[0] == pytest.approx(2 - 0.05 * G / 2, abs=0.03)


def test_rough_ground_is_level_at_the_start_and_follows_the_seed(workspace):
    envs = sled(workspace)
    rough = {"rough_ground": {"height_m": 0.1}}
    assert last_place(envs, rough, start_m=3) == pytest.approx([3, 0, 0.02], abs=0.011)
    faults = scenario(rough, task="sled").fault_specs
    envs.reset(np.arange(3), [draw_episode(faults, seed) for seed in (1, 1, 2)])
    heights = [envs.stepper.simulations[slot].model.hfield_data * 0.1 for slot in range(3)]
    assert np.array_equal(heights[0], heights[1]) and not np.array_equal(heights[0], heights[2])
    assert np.ptp(heights[0]) == pytest.approx(0.1, abs=0.001)
    heights_m = record(envs, COAST, rough, parameters={"launch_m_s": 4})["true.place"][..., 2]
    assert np.ptp(heights_m, axis=0).min() > 0.015


@either_way
def test_a_patch_has_its_own_friction_and_the_floor_around_it_does_not(workspace, by_pairs):
    envs = sled(workspace, by_pairs=by_pairs)
    patch = {"coefficient": 0.05, "x_m": 0.25, "length_m": 0.5}
    # Each metre takes 2 μ g from the square of its speed.
    beyond_m = (2**2 - 2 * 0.05 * G * 0.5) / (2 * 0.5 * G)
    assert last_place(envs, {"friction_patch": patch}, launch_m_s=2)[0] == pytest.approx(0.5 + beyond_m, abs=0.08)
    aside = {"friction_patch": patch | {"y_m": 1, "width_m": 1}}
    assert last_place(envs, aside, launch_m_s=2)[0] == pytest.approx(2**2 / G, abs=0.02)


def test_added_mass_is_on_top_of_the_bodys_own_where_a_payload_replaces_it(workspace):
    envs = sled(workspace)
    for faults, mass_kg in (
        ({"added_mass": {"mass_kg": 1}}, 3),
        ({"payload": {"mass_kg": 1}}, 1),
        ({"payload": {"mass_kg": 1}, "added_mass": {"mass_kg": 3}}, 4),
    ):
        signals = record(envs, COAST, faults, count=1)
        assert signals["@contacts_n"][-1, 0, 0] == pytest.approx(mass_kg * G, rel=1e-3)


def test_an_episode_on_terrain_does_not_depend_on_its_neighbours(workspace):
    faults = {"slope": {"angle_rad": 0.1}, "stairs": {"rise_m": 0.05}, "rough_ground": {"height_m": 0.03}}
    write_sled(workspace.root)
    alone, together = (play(own_envs("sled", size), steady(15), faults, count=3) for size in (1, 3))
    assert alone == together and len({outcome.final_state for outcome in alone}) == 3


def test_one_actuator_can_be_a_target(workspace):
    weak = {"weak_gain": {"target": "thrust", "share": 0.5}}
    assert record(sled(workspace), steady(30), weak, count=1)["@torques"][-1, 0, 0] == 15


@pytest.mark.parametrize(("sign", "error"), [({}, 0.1), ({"sign": -1}, -0.1)])
def test_a_bias_can_be_given_its_direction(workspace, sign, error):
    signals = record(sled(workspace), COAST, {"sensor_bias": {"target": "place", "size": 0.1, "axis": 2, **sign}})
    assert signals["place"][0] - signals["true.place"][0] == pytest.approx(np.tile([0, 0, error], (8, 1)))


def test_a_task_says_what_it_lacks_for_a_fault(workspace, simgate):
    write_sled(workspace.root, objects={})
    assert "under `objects`" in simgate("tasks", "sled")["lacks"]["added_mass"]
    (workspace.root / "scenarios").mkdir(exist_ok=True)
    for faults, said in (
        ("added_mass: {mass_kg: 1}", "It would need a body that moves"),
        ("sensor_bias: {target: place, size: 1, axis: 3}", "3 is outside 0 to 2"),
        ("sensor_bias: {target: place, size: 1, axis: {uniform: [0, 2]}}", "it must be a whole number"),
        ("sensor_bias: {target: place, size: 1, axis: 1, sign: 0}", "it must be 1 or -1"),
    ):
        (workspace.root / "scenarios" / "a.yaml").write_text(f"id: a\ntask: sled\nfaults:\n  {faults}\n")
        assert said in simgate("scenarios", "check")["error"]
