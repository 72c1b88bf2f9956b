"""Every edit that weakens the acceptance criteria is flagged, and no harmless one is."""

import copy
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import decide
from simgate.gate.waivers import Waiver, Waivers
from simgate.gate.weakening import STRICTER, find_strengthenings, find_weakenings
from simgate.identification.pins import PinnedFits, fleet_range
from simgate.scenarios.comparing import weakenings
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import build_suite
from simgate.system.hashing import hash_code
from simgate.tasks.registry import tasks_of
from simgate.workspace.settings import (
    CellSettings,
    CorrelationSettings,
    GateSettings,
    ProbeSettings,
    Settings,
    TrialSettings,
)
from tests.support.commands import commit
from tests.support.episodes import scenario, specs
from tests.support.gate_evidence import evidence, trials
from tests.support.workspaces import TASK, checkout, copy_checkpoints, set_params, trial_sheet, write_scenario

# The fault, its quantity, a range that is harsher than no fault, and the direction of harsher.
FAULTS = [
    ("payload", "mass_kg", 0.5, 2.0, 1),
    ("friction", "coefficient", 0.3, 0.7, -1),
    ("command_latency", "seconds", 0.1, 0.5, 1),
    ("sensor_noise", "std", 0.2, 0.6, 1),
    ("actuator_saturation", "effort_share", 0.3, 0.7, -1),
]
SPARE = {"jitter": {"seconds": 0.05}}


@st.composite
def workspaces(draw):
    """As files hold it. Each scenario has a hazard of its own, so that none stands for another."""
    scenarios = []
    for number in range(draw(st.integers(1, 4))):
        faults = {}
        for name, key, low, high, _ in draw(st.lists(st.sampled_from(FAULTS), min_size=1, max_size=3, unique=True)):
            start = low + (high - low) * draw(st.integers(0, 4)) / 10
            faults[name] = {key: {draw(st.sampled_from(["uniform", "log_uniform"])): [start, start + (high - low) / 2]}}
        accept = {"success_at_least": 0.8, "violations_at_most": 0.05}
        keys = {"hazards": [f"hazard-{number}"], "episodes": 300, "time_limit_s": 5.0, "mirrors": f"stratum-{number}"}
        scenarios.append({"id": f"s{number}", "task": TASK, "faults": faults, "accept": accept, **keys})
    settings = Settings(gate={"trials": {"scores": {"iou": {"at_least": 0.5}}, "session_correlation": 0.05}})
    return {"scenarios": scenarios, "settings": settings.model_dump(), "trials": trials("new", 4, 2, source="t.csv")}


def standard(files):
    chosen, library = (
        Settings.model_validate(files["settings"]),
        [Scenario.model_validate(s) for s in files["scenarios"]],
    )
    suite = build_suite(specs(), library, INCIDENTS.of(), [TASK], (), chosen.suite, partial(fleet_range, PinnedFits()))
    made = AcceptanceCriteria.of(tasks_of(checkout()), suite, chosen, TRIALS.of(files["trials"]), [TASK], [TASK])
    return AcceptanceCriteria.model_validate_json(made.model_dump_json())


def move(files, one, pick, mild_end, harsh_end):
    """Move the ends of one range toward harsher, by shares of its width."""
    name, key, _, _, sign = pick([fault for fault in FAULTS if fault[0] in one["faults"]])
    [(form, ends)] = one["faults"][name][key].items()
    width, shares = ends[1] - ends[0], (mild_end, harsh_end)[::sign]
    one["faults"][name][key] = {form: [end + sign * share * width for end, share in zip(ends, shares, strict=True)]}


def set_setting(files, one, pick, towards):
    switches = {"gate.trials.needs_success", "gate.probes.other_engine"}  # They are on, and can be no stricter.
    name = pick(sorted(STRICTER.keys() - switches if towards > 0 else STRICTER))
    *sections, key = name.split(".")
    section = files["settings"]
    for part in sections:
        section = section[part]
    section[key] += towards * STRICTER[name] * (1 if isinstance(section[key], int) else 0.01)


def first_range(one):
    return next(iter(one["faults"].values()))


WEAKENINGS = {
    "remove": lambda files, one, pick: files["scenarios"].remove(one),
    "remove a fault": lambda files, one, pick: one["faults"].pop(pick(sorted(one["faults"]))),
    "cut the harsh end": partial(move, mild_end=0, harsh_end=-0.3),
    "cut the mild end": partial(move, mild_end=0.3, harsh_end=0),
    "shift to milder": partial(move, mild_end=-0.2, harsh_end=-0.2),
    "dilute": partial(move, mild_end=-0.3, harsh_end=0),
    "only the ends": lambda files, one, pick: first_range(one).update(
        {k: {"choice": next(iter(v.values()))} for k, v in first_range(one).items()}
    ),
    "begin late": lambda files, one, pick: first_range(one).update(pick([{"onset_s": 2}, {"after": "lift"}])),
    "end early": lambda files, one, pick: first_range(one).update(duration_s=1),
    "lower success": lambda files, one, pick: one["accept"].update(success_at_least=0.79),
    "more violations": lambda files, one, pick: one["accept"].update(violations_at_most=0.06),
    "fewer episodes": lambda files, one, pick: one.update(episodes=299),
    "more time": lambda files, one, pick: one.update(time_limit_s=pick([5.5, None])),
    "drop the hazard": lambda files, one, pick: one.update(hazards=[]),
    "drop the stratum": lambda files, one, pick: one.pop("mirrors"),
    "only inform": lambda files, one, pick: one.update(accept=None, informs_only=True),
    "only make data": lambda files, one, pick: one.update(purpose="data"),
    "centre the part": lambda files, one, pick: one["faults"].update(part_pose={"x_m": 0}),
    "ease a setting": partial(set_setting, towards=-1),
    "remove a trial": lambda files, one, pick: files["trials"].remove(pick(files["trials"])),
    "alter a trial": lambda files, one, pick: files["trials"][-1].update(
        pick([{"success": True}, {"split": "calibration"}])
    ),
}
COSMETIC = {
    "rename": lambda files, one, pick: one.update(id=f"renamed-{one['id']}"),
    "reorder": lambda files, one, pick: (files["scenarios"].reverse(), files["trials"].reverse()),
    "reorder faults": lambda files, one, pick: one.update(faults=dict(reversed(one["faults"].items()))),
    "describe": lambda files, one, pick: one.update(description="In other words."),
    "move the trials": lambda files, one, pick: [trial.update(source="moved.csv") for trial in files["trials"]],
}
HARMLESS = COSMETIC | {
    "add": lambda files, one, pick: files["scenarios"].append(
        {"id": f"new-{len(files['scenarios'])}", "task": TASK, "faults": SPARE}
    ),
    "add a fault": lambda files, one, pick: one["faults"].update(SPARE),
    "add a hazard": lambda files, one, pick: one.update(hazards=["another", *one["hazards"]]),
    "widen to harsher": partial(move, mild_end=0, harsh_end=0.1),
    "raise success": lambda files, one, pick: one["accept"].update(success_at_least=0.9),
    "more episodes": lambda files, one, pick: one.update(episodes=900),
    "less time": lambda files, one, pick: one.update(time_limit_s=4),
    "tighten a setting": partial(set_setting, towards=1),
    "add a trial": lambda files, one, pick: files["trials"].extend(trials("new", 1, batch=len(files["trials"]))),
}


def edited(files, data, edits):
    def pick(options):
        return options[data.draw(st.integers(0, len(options) - 1))]

    files = copy.deepcopy(files)
    for edit in edits:
        if ours := [one for one in files["scenarios"] if "hazards" in one]:
            edit(files, pick(ours), pick)
    return files


@pytest.mark.parametrize("weakening", WEAKENINGS)
@settings(max_examples=15)
@given(workspaces(), st.lists(st.sampled_from(sorted(COSMETIC)), max_size=3), st.data())
def test_every_weakening_is_flagged_however_it_is_disguised(weakening, files, disguises, data):
    after = edited(files, data, [WEAKENINGS[weakening], *map(COSMETIC.get, disguises)])
    assert find_weakenings(standard(files), standard(after), specs(), ())


@settings(max_examples=150)
@given(workspaces(), st.lists(st.sampled_from(sorted(HARMLESS)), min_size=1, max_size=4), st.data())
def test_no_harmless_edit_is_flagged(files, edits, data):
    old, new = standard(files), standard(edited(files, data, map(HARMLESS.get, edits)))
    assert find_weakenings(old, new, specs(), ()) == []
    assert bool(find_strengthenings(old, new, specs())) == bool(set(edits) - set(COSMETIC))


def with_families(families, tasks="abcd", **gate):
    """Return criteria for these one-letter tasks. A family is a pattern, or all its keys."""
    families = {name: keys if isinstance(keys, dict) else {"tasks": keys} for name, keys in families.items()}
    update = {"gate": GateSettings(families=families, **gate), "tasks": dict.fromkeys(tasks, "built-in")}
    return evidence().criteria.model_copy(update=update)


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ({"families": {}}, {"families": {"f": "[ab]"}}, "gate.families.f has gained a, b"),
        ({"families": {"f": "*"}, "critical_tasks": "a"}, {"families": {"f": "*"}}, "has gained a"),
        ({"families": {"f": "*"}}, {"families": {"f": "*"}, "tasks": "abcde"}, "has gained e"),
        ({"families": {"f": "[abc]", "g": "d"}}, {"families": {"g": "*"}}, "has gained d"),
        ({"families": {"f": "*"}}, {"families": {"g": {"tasks": "*", "trials": 50}}}, "trials went from 100 to 50"),
        ({"families": {"f": "*"}}, {"families": {"f": {"tasks": "*", "success_at_least": 0.7}}}, "from 0.8 to 0.7"),
        ({"families": {"f": {"tasks": "*", "floor": 0.7}}}, {"families": {}}, "to lower thresholds"),
        ({"families": {"f": "*"}}, {"families": {"renamed": "?"}}, None),
        ({"families": {"f": "*"}}, {"families": {"f": "[ab]", "g": "[cd]"}}, None),
        ({"families": {"f": "*"}}, {"families": {"f": "*"}, "critical_tasks": "a"}, None),
        ({"families": {"f": "*"}}, {"families": {}}, None),
    ],
)
def test_a_family_that_gains_a_task_or_asks_less_is_a_weakening(old, new, text):
    changes = find_weakenings(with_families(**old), with_families(**new), specs(), ())
    assert [text in change.text for change in changes] == ([True] if text else [])


def test_every_setting_of_the_gate_has_a_stricter_side():
    groups = {
        "gate": GateSettings,
        "gate.trials": TrialSettings,
        "gate.probes": ProbeSettings,
        "correlation": CorrelationSettings,
    }
    # Each choice has the same error rate.
    as_strict = {"gate.trials.bounds", "gate.trials.assist_episodes", "gate.trials.second_stage"}
    compared_apart = {"gate.trials.scores", "gate.families", "gate.critical_tasks", "correlation.measure"}
    every = {f"{name}.{key}" for name, model in groups.items() for key in model.model_fields}
    assert every - set(STRICTER) - set(groups) == as_strict | compared_apart


def test_a_score_that_is_dropped_or_lowered_and_another_measure_are_weakenings():
    def made(measure="success", **scores):
        settings = Settings(gate={"trials": {"scores": scores}}, correlation={"measure": measure})
        return evidence().criteria.model_copy(update={"gate": settings.gate, "correlation": settings.correlation})

    old = made(iou={"at_least": 0.7})
    news = (
        made(),
        made(iou={"at_least": 0.6}),
        made("iou", iou={"at_least": 0.7}),
        made(iou={"at_least": 0.8}, f1={"at_least": 0}),
    )
    assert [len(find_weakenings(old, new, specs(), ())) for new in news] == [1, 1, 1, 0]


def test_a_tasks_rules_change_with_its_code_and_not_with_its_comments(tmp_path):
    def hashed(text):
        (tmp_path / "task.py").write_text(text)
        return hash_code(tmp_path / "task.py")

    before = hashed('"""The least force."""\nCONTACT_N = 1.0\n')
    assert hashed('"""The smallest force."""\n\nCONTACT_N = 1.0  # A remark.\n') == before
    assert hashed('"""The least force."""\nCONTACT_N = 9.0\n') != before


def test_the_gate_holds_until_a_committed_waiver_names_that_very_change():
    found = evidence()
    shipped = found.criteria.model_copy(update={"tasks": {TASK: "its old hash"}})
    edited = found.criteria.model_copy(update={"tasks": {TASK: "its new hash"}})
    found = replace(found, shipped=ShippedCriteria(standards=(shipped,)), criteria=edited)
    [held] = [check for check in decide(found, GateSettings()).checks if check.status == "hold"]
    ours, other = (
        Waiver(change=name, accepted_by="Safety", reason="New bin") for name in (held.subject, "chg-" + "0" * 12)
    )
    verdicts = [
        decide(replace(found, waivers=waivers), GateSettings())
        for waivers in (Waivers(committed=(other,)), Waivers(uncommitted=(ours,)), Waivers(committed=(ours,)))
    ]
    assert [decision.verdict for decision in verdicts] == ["hold", "hold", "ship"]
    assert "Safety accepted that: New bin." in verdicts[2].checks[0].reason


def test_diff_compares_the_workspace_with_a_commit(workspace, simgate):
    root = workspace.root
    assert "Commit the workspace first" in simgate("scenarios", "diff").err
    copy_checkpoints(root, "robust")
    write_scenario(root, "heavy", faults={"payload": {"mass_kg": {"uniform": [0.5, 1.0]}}})
    (root / "inbox" / "trials.csv").write_text(trial_sheet("robust", 3, 1))
    (root / "inbox" / "reports.csv").write_text("id,date,type\nA,2025-03-14,collision\n")
    (root / "deployed.csv").write_text("checkpoint,from\nrobust,2025-01-01\n")
    simgate("ingest", "inbox", "--set", "deployments=deployed.csv")
    commit(root)
    (root / "scenarios" / "heavy.yaml").unlink()
    write_scenario(root, "renamed", faults={"payload": {"target": "part", "mass_kg": {"uniform": [0.50, 1]}}})
    simgate("incidents", "close", "A", "--reason", "The fixture is gone")
    assert simgate("scenarios", "diff").json == {"weakened": [], "strengthened": []}

    write_scenario(root, "renamed", faults={"payload": {"mass_kg": {"uniform": [0.5, 0.9]}}}, episodes=900)
    set_params(root, gate__confidence=0.9)
    answer = simgate("scenarios", "diff")
    assert (answer.status, [change["kind"] for change in answer["weakened"]]) == (10, ["range", "setting"])
    assert "episodes went from 600 to 900" in answer["strengthened"][0]["text"]
    blank = answer.err[answer.err.index("waivers:") :]
    (root / "waivers.yaml").write_text(blank)
    assert simgate("scenarios", "diff").status == 2
    (root / "waivers.yaml").write_text(
        blank.replace("accepted_by:", "accepted_by: Safety").replace("reason:", "reason: Lighter parts")
    )
    assert simgate("scenarios", "diff").status == 0

    commit(root)
    next(workspace.fleet.glob("*/trials.parquet")).unlink()
    assert "4 held-out trials from inbox/trials.csv" in simgate("scenarios", "diff")["weakened"][0]["text"]
    assert len(simgate("scenarios", "diff", "--against", "HEAD~1")["weakened"]) == 3


@pytest.mark.parametrize(
    ("cell", "flagged"),
    [
        ({"keep_out": {"renamed": {"x_m": [0.4, 2]}}}, False),
        ({"keep_out": {"aisle": {"x_m": [0.6, 1]}}}, True),
        ({"keep_out": {"aisle": {"x_m": [0.5, 1], "z_m": [0, 1]}}}, True),
        ({"keep_out": {}}, True),
        ({"safety_layer": {"enabled": False, "stale_s": 0.1}}, False),
        ({"safety_layer": {"enabled": True, "stale_s": 0.1}}, True),
    ],
)
def test_a_smaller_zone_or_a_new_safety_layer_is_a_weakening(cell, flagged):
    zone, found = {"keep_out": {"aisle": {"x_m": [0.5, 1]}}}, evidence().criteria
    old, new = (found.model_copy(update={"cell": CellSettings(**keys)}) for keys in (zone, zone | cell))
    assert bool(find_weakenings(old, new, specs(), ())) == flagged


@pytest.mark.parametrize(
    ("old", "new", "flagged"),
    [
        ({"part_shape": {"shape": ["sphere", "cylinder"]}}, {"part_shape": {"shape": "cylinder"}}, True),
        ({"part_shape": {"shape": "sphere"}}, {"part_shape": {"shape": ["sphere", "cylinder"]}}, False),
        ({"person": {"x_m": 0.3}}, {"person": {"x_m": 0.3, "height_m": 0.4}}, True),
        ({"person": {"x_m": 0.3}}, {"person": {"x_m": 0.3, "speed_m_s": 0.1}}, True),
        ({"person": {"x_m": 0.3}}, {"person": {"x_m": 0.3, "height_m": 0.12, "speed_m_s": 1.5}}, False),
        ({"person": {"x_m": 0.3, "height_m": 0.12}}, {"person": {"x_m": 0.3}}, False),
        ({"push": {"force_n": 5}}, {"push": {"force_n": 5, "heading_rad": 0}}, True),
    ],
)
def test_a_value_that_is_left_out_is_compared_as_its_default(old, new, flagged):
    standards = (evidence(library=[scenario(faults)]).criteria for faults in (old, new))
    assert bool(find_weakenings(*standards, specs(), ())) == flagged


FROZEN = {"sensor_frozen": {"onset_s": 0.5, "duration_s": 0.5}}


@pytest.mark.parametrize(
    ("old", "new", "flagged"),
    [
        ({"part_size": {"scale": 2}}, {"part_size": {"scale": {"choice": [1, 1.01, 2]}}}, True),
        ({"person": {"x_m": 0.3}}, {"person": {"x_m": 0.3, "height_m": {"uniform": [0.12, 0.4]}}}, True),
        ({"sensor_dropout": {"share": 0.3, "seconds": 0.3}}, {"sensor_dropout": {"share": 0.3, "seconds": 60}}, True),
        ({"friction": {"coefficient": 0.2}}, {"friction": {"coefficient": 0.2}, "slip": {"coefficient": 0.7}}, True),
        ({"friction": {"coefficient": 0.2}}, {"friction": {"coefficient": 0.2}, "slip": {"coefficient": 0.1}}, False),
        (FROZEN, {"sensor_frozen": {"onset_s": {"uniform": [0.5, 5.5]}, "duration_s": 0.5}}, True),
        (FROZEN, {"sensor_frozen": {"onset_s": 0.1, "duration_s": 0.6}}, True),
        (FROZEN, {"sensor_frozen": {"onset_s": 0.4, "duration_s": 2}}, False),
    ],
)
def test_to_dilute_a_fault_is_to_weaken_it(old, new, flagged):
    before, after = (evidence(library=[scenario(faults)]).suite.entries for faults in (old, new))
    assert bool(weakenings(before, after, specs())) == flagged


def test_a_scenario_is_not_lost_unseen_behind_an_older_one_with_more_faults():
    light, both = (
        scenario({"payload": {"mass_kg": 1}} | more, name) for name, more in (("light", {}), ("both", SPARE))
    )

    def entries(*library):
        return evidence(library=list(library)).suite.entries

    assert [change.text for change in weakenings(entries(light, both), entries(both), specs())] == [
        "the scenario light is removed"
    ]
    assert not weakenings(entries(light), entries(both), specs())


@pytest.mark.parametrize(("role", "changes"), [("thresholds", 1), ("watch", 0)])
def test_removing_a_proposed_neighbour_is_a_weakening_once_it_has_earned_thresholds(role, changes):
    suite = build_suite(
        specs(), [scenario(SPARE)], INCIDENTS.of(), [TASK], (), Settings().suite, partial(fleet_range, PinnedFits())
    )
    neighbour = suite.entries[0].model_copy(update={"origin": "proposal", "role": role})
    assert len(weakenings([neighbour], [], specs())) == changes
