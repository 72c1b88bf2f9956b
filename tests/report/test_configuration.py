"""The decision and the report say how a task's configuration differs from the one that it trains with."""

from dataclasses import replace

from simgate.gate.decision import Decision, decide
from simgate.report.page import render_report
from simgate.report.safety_case import build_case
from simgate.tasks.config_changes import ConfigChange, rows_by_reason
from simgate.workspace.settings import Settings
from tests.support.gate_evidence import contents, evidence
from tests.support.workspaces import TASK

CHANGES = (
    ConfigChange("events.gravity.params.range", [0.0, 0.0], [-9.81, -9.81], "The curriculum"),
    ConfigChange("events.push", "shove", None, "The play mode"),
    ConfigChange("events.nudge", "shove", None, "The play mode"),
    ConfigChange("name", "<b>bold</b>", "x" * 200 + ".usd", "The play mode"),
)


def decide_with(**runtime_fields):
    """Return the decision on a perfect candidate, whose runtime has these fields."""
    perfect = evidence()
    runtime = perfect.runtimes[TASK].model_copy(update=runtime_fields)
    return decide(replace(perfect, runtimes={TASK: runtime}), Settings().gate)


def test_changes_do_not_block_a_ship_and_are_stored_with_the_decision():
    decision = decide_with(config_changes=CHANGES)
    assert decision.verdict == "ship"
    assert "4 values" in next(check.reason for check in decision.checks if check.name == "configuration")
    assert Decision.model_validate_json(decision.model_dump_json()).runtimes[TASK].config_changes == CHANGES


def test_a_runtime_without_changes_is_stored_as_it_always_was():
    stored = decide_with().runtimes[TASK].model_dump()
    assert not stored.keys() & {"config_changes", "undecided"}


def test_an_unknown_curriculum_keeps_a_perfect_candidate_from_shipping():
    decision = decide_with(undecided=("command_levels",))
    assert decision.verdict == "insufficient"
    assert decision.checks[0].name == "curriculum"
    assert all(word in decision.checks[0].reason for word in ("command_levels", "drop_curriculum", "keep_curriculum"))


def test_like_changes_share_a_row_and_a_long_value_keeps_its_end():
    pushes, name = rows_by_reason(CHANGES)["The play mode"]
    assert (pushes.paths, pushes.trained, pushes.gated) == ("events.{push, nudge}", "shove", "none")
    assert name.paths == "name"
    assert name.gated.endswith(".usd")
    assert len(name.gated) < 70


def test_the_report_lists_them_by_reason(open_page):
    made = replace(contents(), decision=decide_with(config_changes=CHANGES))
    page = open_page(render_report(made, build_case(made), None), 1280)
    assert page.locator("#configuration summary").all_inner_texts() == ["The curriculum", "The play mode"]
    cells = page.locator("#configuration td").all_inner_texts()
    assert cells[:3] == ["events.gravity.params.range", "[0, 0]", "[-9.81, -9.81]"]
    assert "<b>bold</b>" in cells
