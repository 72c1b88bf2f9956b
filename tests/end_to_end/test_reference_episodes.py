"""What affects an episode has a declared version, and a change that does not raise it fails here."""

import functools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from simgate.faults import physical
from simgate.faults.catalogue import FAULTS
from simgate.fleet.records import INCIDENTS
from simgate.gate.upgrades import declared_versions
from simgate.metrics.catalogue import INSTRUMENTS
from simgate.metrics.declared import TRACKING_ERROR
from simgate.rollout.loop import monitors
from simgate.rollout.loop.safety import CellRules
from simgate.scenarios import provisional as growth
from simgate.scenarios.mild_faults import read_declared_causes
from simgate.scenarios.usual_causes import CAUSES_BY_MODE
from simgate.system.hashing import hash_value
from simgate.tasks.batched_env import Measurements
from simgate.tasks.registry import zoo_specs
from simgate.tasks.zoo import ZOO, zoo_task
from simgate.workspace.versions import Version
from tests.support.reference_episodes import CASES, ISAAC_CASES, complaint, differing, measure, own_tasks_in, recorded
from tests.support.workspaces import TASK, checkout


@pytest.fixture(scope="module")
def own_tasks(tmp_path_factory):
    with own_tasks_in(tmp_path_factory.mktemp("references")):
        yield


@pytest.mark.parametrize("name", CASES)
def test_a_reference_episode_is_as_it_was_at_its_versions(name, own_tasks, request):
    if CASES[name].looks:
        request.getfixturevalue("opengl")
    assert complaint(name, CASES[name], measure(CASES[name])) is None


def test_each_declared_version_has_a_reference_episode():
    covered = {part for name in (*CASES, *ISAAC_CASES) for part in recorded()[name]["versions"]}
    # The frozen workspaces are the gate's reference, and the provisional scenarios have theirs below.
    assert declared_versions().keys() - covered == {"gate", "provisional-scenarios"}
    assert [name for name, fault in FAULTS.items() if "version" not in vars(fault)] == []


def test_each_ready_made_metric_has_a_value_on_record():
    for name in (*INSTRUMENTS, TRACKING_ERROR):
        case = f"metric {name}"
        assert case in recorded(), f"Add {name} to READY_MADE_METRICS, and run `make records`."
        assert recorded()[case]["numbers"][case] != 0


def test_each_case_of_a_fault_or_a_probe_shows_its_effect(own_tasks, opengl):
    plain_numbers = functools.cache(lambda name, time_limit_s: measure(replace(CASES[name], time_limit_s=time_limit_s)))
    for name, case in CASES.items():
        plain, _, change = name.partition(", ")
        if change:
            assert differing(case, recorded()[name]["numbers"], plain_numbers(plain, case.time_limit_s)), name


def test_a_fault_that_changes_fails_until_its_version_is_raised_and_recorded(monkeypatch):
    def heavier(setup, target, values, rng):
        setup.mass_kg[target] = 1.01 * values["mass_kg"]

    name = "ur3, payload"
    monkeypatch.setattr(physical.Payload, "apply", heavier)
    numbers = measure(CASES[name])
    assert "raise one of: engine/mujoco, fault/payload" in complaint(name, CASES[name], numbers)
    monkeypatch.setattr(physical.Payload, "version", Version(2, {2: "It is heavier."}))
    assert "not on record" in complaint(name, CASES[name], numbers)


def test_a_version_must_say_what_changed():
    with pytest.raises(ValueError, match="must say what changed"):
        Version(3, {3: "The second is left out."})


def test_the_monitors_count_as_they_did_at_their_version():
    """Whole episodes seldom come near a monitor's threshold, and these drawn measurements often do."""
    rng = np.random.default_rng(0)
    slots = np.arange(16)
    watching = monitors.Monitors(zoo_task(TASK).spec, len(slots), CellRules(keep_out=[[(0, 0.5)] * 3]))
    watching.reset(slots)
    for _ in range(200):
        flags = {name: rng.random(16) < 0.6 for name in ("goal", "held", "aloft", "may_release", "forbidden")}
        forces = {name: 2 * rng.random(16) for name in ("unwanted_force_n", "force_n", "person_force_n")}
        places = {"tool_pos": rng.random((16, 3)), "person_distance_m": 0.3 * rng.random(16)}
        watching.update(slots, Measurements.of(16, progress=rng.random(16), **flags, **forces, **places))
    outcomes = []
    for slot in slots:
        totals = {name: values[slot].item() for name, values in watching.totals(slots).items()}
        totals |= {"ticks": 200, "safety_stops": 0, "unreached_faults": 0}
        outcomes.append(watching.outcome(totals, np.zeros(1), extremes=None, metrics={}, scene={}).stored())
    rounded = [
        {name: f"{value:.6}" if isinstance(value, float) else value for name, value in o.items()} for o in outcomes
    ]
    assert hash_value(rounded)[:12] == {1: "f4df1d83fed5"}[monitors.VERSION.number]


def provisional_scenarios_of_the_zoo(modes):
    causes = [{}, {"speed_rad_s": 0.0}, *({measure: 0.3} for measure in growth.MEASURED_QUANTITIES)]
    rows = [{"mode": mode, "must_fix": False, **cause} for mode in sorted(modes) for cause in causes]
    incidents = INCIDENTS.of(row | {"id": str(place)} for place, row in enumerate(rows))
    specs = zoo_specs()
    declared_causes = partial(read_declared_causes, checkout())
    made = [growth.make_provisional_scenarios(incidents, [task], specs, declared_causes)[0] for task in ZOO]
    return [[scenario.id, scenario.conditions] for scenarios in made for scenario in scenarios]


def test_incidents_get_the_provisional_scenarios_that_they_did_at_their_version():
    made = provisional_scenarios_of_the_zoo(CAUSES_BY_MODE)
    assert hash_value(made)[:12] == {3: "a4e554fe7d5c"}[growth.VERSION.number]


def test_the_provisional_scenarios_of_version_2_keep_their_ids_and_conditions(monkeypatch):
    made = provisional_scenarios_of_the_zoo(growth._RECIPES)
    monkeypatch.setattr(growth, "_plan_from_offered_faults", lambda *_: "version 2 had no such step")
    earlier = provisional_scenarios_of_the_zoo(growth._RECIPES)
    assert hash_value(earlier)[:12] == "30e8d5672ce3"
    assert all(scenario in made for scenario in earlier)
