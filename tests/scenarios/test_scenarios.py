"""Scenarios are checked, drawn from, and grown from incidents into a suite."""

import json
from functools import partial

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from scipy import stats

from simgate.errors import InputError
from simgate.fleet.records import INCIDENTS
from simgate.identification.pins import PinnedFits, fleet_range
from simgate.scenarios.draws import CORRELATION, draw_episodes
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import Suite, build_suite
from simgate.scenarios.values import parse_value
from simgate.workspace.settings import SuiteSettings
from tests.support.episodes import scenario, specs
from tests.support.paths import EXAMPLE, PROJECT
from tests.support.workspaces import TASK, checkout, write_scenario

HEAVY = {"payload": {"mass_kg": {"uniform": [0.5, 1.5]}}}
LATE = {"command_latency": {"seconds": {"choice": [0.02, 0.1]}}}


def suite_of(incidents, library=(), earned=(), pins=None):
    rows = [{"id": f"inc-{i}", "must_fix": False, **row} for i, row in enumerate(incidents)]
    return build_suite(
        specs(),
        library,
        INCIDENTS.of(rows),
        [TASK],
        earned,
        SuiteSettings(),
        partial(fleet_range, pins or PinnedFits()),
    )


def test_the_starting_library_uses_the_commonest_faults():
    library = load_library(checkout())
    assert {fault.name for found in library for fault in found.fault_specs} == {
        "actuator_saturation",
        "command_latency",
        "friction",
        "obstacle",
        "part_pose",
        "payload",
        "sensor_dropout",
        "sensor_noise",
    }


def test_the_published_schema_is_current_and_judges_files_as_simgate_does(simgate):
    published = json.loads((PROJECT / "docs" / "scenario.schema.json").read_text())
    assert simgate("scenarios", "schema").json == published
    validator = jsonschema.validators.validator_for(published)(published)
    validator.check_schema(published)
    for path in (EXAMPLE / "scenarios").iterdir():
        validator.validate(YAML(typ="safe").load(path))
    for wrong in ({"faults": {"payload": {"mass_kg": -1}}}, {"faults": {"gravity": {}}}, {"fault": {}}):
        with pytest.raises(jsonschema.ValidationError):
            validator.validate({"id": "a", "task": TASK, **wrong})


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("payload: {mass_kg: -1}", "-1 is outside 0.05 to 5"),
        ("paylod: {mass_kg: 1}", "Did you mean 'payload'"),
        ("payload: {mass: 1}", "Did you mean 'mass_kg'"),
        ("payload: {mass_kg: {uniform: [2, 1]}}", "runs backwards"),
        ("payload: {mass_kg: 1 kg}", "with no unit"),
        ("sensor_noise: {target: part_poss, std: 0.1}", "Did you mean 'part_pos'"),
        ("sensor_dropout: {share: 0.1}", "needs `seconds`"),
    ],
)
def test_check_names_the_file_the_line_and_the_cause(workspace, simgate, fault, complaint):
    (workspace.scenarios / "odd.yaml").write_text(f"id: odd\ntask: {TASK}\nfaults:\n  {fault}\n")
    answer = simgate("scenarios", "check")
    assert answer.status == 2
    assert "odd.yaml:4:" in answer["error"] and complaint in answer["error"]


def test_two_scenarios_may_not_share_an_id(workspace):
    write_scenario(workspace.root, "one")
    (workspace.scenarios / "two.yml").write_text(f"id: one\ntask: {TASK}\n")
    with pytest.raises(InputError, match="already used"):
        load_library(workspace)


@given(st.text(max_size=8), st.integers(1, 20))
def test_a_draw_depends_on_neither_the_count_nor_the_name_nor_the_order_of_faults(family, count):
    first = draw_episodes(scenario(HEAVY | LATE, "one"), family, count)
    assert first == draw_episodes(scenario(LATE | HEAVY, "other", description="renamed"), family, count + 5)[:count]


def test_purposes_and_candidates_share_no_seed():
    sets = [
        {draw.seed for draw in draw_episodes(scenario(HEAVY, purpose=purpose), family, 300)}
        for purpose in ("evaluation", "safety", "data")
        for family in (CORRELATION, "a" * 64, "b" * 64)
    ]
    assert len(set.union(*sets)) == 9 * 300


def test_values_follow_their_distribution_and_not_each_other():
    drawn = draw_episodes(scenario(HEAVY | LATE), "test", 3000)
    late, heavy = ([next(iter(draw.faults[i].values.values())) for draw in drawn] for i in (0, 1))
    assert stats.kstest(heavy, "uniform", (0.5, 1.0)).pvalue > 0.01
    assert stats.binomtest(late.count(0.02), 3000).pvalue > 0.01
    assert abs(stats.pearsonr(late, heavy).statistic) < 0.06


@given(st.lists(st.floats(0.05, 5.0), min_size=1, max_size=80))
def test_like_incidents_make_few_scenarios_that_cover_what_was_measured(masses):
    suite = suite_of({"mode": "grip_loss", "payload_kg": mass} for mass in masses)
    assert len(suite.entries) <= 8
    assert sorted(name for entry in suite.entries for name in entry.scenario.incidents) == sorted(
        f"inc-{i}" for i in range(len(masses))
    )
    for entry in suite.entries:
        low, high = entry.scenario.fault_specs[0].values["mass_kg"].bounds
        assert all(low * (1 - 1e-12) <= masses[int(name[4:])] <= high * (1 + 1e-12) for name in entry.incidents)


def test_a_grown_scenario_keeps_its_conditions_as_incidents_arrive():
    before, after = (suite_of({"mode": "latency", "latency_s": s} for s in delays) for delays in ([0.07], [0.07, 0.12]))
    assert [e.scenario.conditions for e in before.entries] == [e.scenario.conditions for e in after.entries]


def test_an_incident_scenario_gains_thresholds_when_it_must_be_fixed_or_was_met():
    [watched] = suite_of([{"mode": "collision"}]).entries
    [severe] = suite_of([{"mode": "collision", "must_fix": True}]).entries
    [met] = suite_of([{"mode": "collision"}], earned=[watched.scenario.conditions]).entries
    assert [(e.role, e.episodes) for e in (watched, severe, met)] == [
        ("watch", 200),
        ("thresholds", 600),
        ("thresholds", 600),
    ]


def test_an_incident_that_no_fault_stands_for_is_listed():
    suite = suite_of(
        [
            {"mode": "wrong_bin", "must_fix": True},
            {"mode": "grip_loss", "payload_kg": 40.0},
            {"mode": "collision", "task": "weld"},
        ]
    )
    assert not suite.entries
    assert {group.type: group.must_fix for group in suite.uncovered} == {
        "wrong_bin": ("inc-0",),
        "grip_loss": (),
        "collision": (),
    }


@pytest.mark.parametrize(
    ("keys", "covered"), [({}, True), ({"informs_only": True}, False), ({"purpose": "data"}, False)]
)
def test_only_a_scenario_that_can_hold_covers_the_incident_that_it_names(keys, covered):
    suite = suite_of([{"mode": "wrong_bin", "ref": "T-7", "must_fix": True}], [scenario(incidents=["T-7"], **keys)])
    assert (not suite.uncovered) == covered


def test_a_suite_reads_back_as_it_was_written(tmp_path):
    suite = suite_of([{"mode": "collision"}], load_library(checkout()))
    suite.write(tmp_path / "suite.json")
    assert Suite.read(tmp_path / "suite.json").model_dump() == suite.model_dump()


@given(st.floats(0.001, 0.999), st.floats(0.0, 1.0), st.floats(0.01, 2.0))
def test_a_truncated_normal_has_scipys_quantiles(share, mean, std):
    value = parse_value({"normal": {"mean": mean, "std": std, "low": 0, "high": 1}})
    assert value.quantile(share) == pytest.approx(
        stats.truncnorm.ppf(share, -mean / std, (1 - mean) / std, mean, std), abs=1e-9
    )


@given(st.floats(0.0, 0.999), st.floats(1e-4, 1.0), st.floats(1.1, 1000.0))
def test_a_log_uniform_value_has_scipys_quantiles(share, low, ratio):
    value = parse_value({"log_uniform": [low, low * ratio]})
    assert value.quantile(share) == pytest.approx(stats.loguniform.ppf(share, low, low * ratio))
