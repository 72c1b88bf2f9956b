"""One file binds many tasks, and each is a task in its own right."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.errors import InputError
from simgate.tasks.registry import TaskRegistry
from simgate.workspace import documents
from tests.support.pole_family import SHARED_KEYS, pole_binding, write_poles
from tests.support.workspaces import write_files


def test_a_member_takes_the_shared_keys_and_merges_nested_mappings(workspace):
    shared = "arguments: {gravity: 9.8, pole: {mass: 1, length: 2}}\nimport: [first, second]\n"
    write_poles(workspace.root, "plain:", "long: {arguments: {pole: {length: 3}}, import: third}", shared=shared)
    tasks = TaskRegistry(workspace)
    assert tasks["plain"].binding.arguments == {"gravity": 9.8, "pole": {"mass": 1, "length": 2}}
    assert tasks["long"].binding.arguments == {"gravity": 9.8, "pole": {"mass": 1, "length": 3}}
    assert tasks["long"].binding.modules == ("third",)
    assert "poles" not in tasks


def test_a_condition_on_another_signal_inherits_no_limit(workspace):
    keys = SHARED_KEYS.replace("violation: terminated", "violation: {signal: cart, above: 2}")
    members = "tasks: {tight: {violation: {above: 1}}, tilt: {violation: {signal: angle, below: 3}}}"
    write_files(workspace.root, {"tasks/poles.yaml": keys + members})
    tasks = TaskRegistry(workspace)
    [tight] = tasks["tight"].binding.violation
    [tilt] = tasks["tilt"].binding.violation
    assert (tight.signal, tight.above) == ("cart", 1)
    assert (tilt.signal, tilt.above, tilt.below) == ("angle", None, 3)


_OVERRIDES = st.fixed_dictionaries(
    {},
    optional={
        "time_limit_s": st.integers(1, 9),
        "arguments": st.dictionaries(st.sampled_from("abc"), st.integers(0, 3)),
        "action": st.just({"mode": "effort"}),
    },
)


@given(members=st.lists(_OVERRIDES, min_size=1, max_size=3))
def test_a_member_is_bound_as_it_would_be_in_a_file_of_its_own(workspace, members):
    by_name = {f"pole-{number}": overrides for number, overrides in enumerate(members)}
    shared = documents.dump({"arguments": {"a": 7}})
    many = SHARED_KEYS + shared + documents.dump({"tasks": by_name}, inline=False)
    alone = {"kind": "gymnasium", "id": "CartPole-v1", "time_limit_s": 1, "success": "alive", "violation": "terminated"}
    alone |= {"observations": dict.fromkeys(("cart", "cart_speed", "angle", "angle_speed"), 1)} | members[-1]
    alone["arguments"] = {"a": 7} | members[-1].get("arguments", {})
    write_files(workspace.root, {"tasks/poles.yaml": many, "tasks/alone.yaml": alone})
    tasks = TaskRegistry(workspace)
    assert tasks[f"pole-{len(members) - 1}"].binding == tasks["alone"].binding


def test_another_member_and_its_files_change_no_hash_unless_the_task_uses_them(workspace):
    def hashes():
        task = TaskRegistry(workspace)["first"]
        return task.sha256, task.rules_sha256

    folder = workspace.tasks / "poles"
    first = "first: {import: first_rules}"
    write_files(folder, {"task.yaml": pole_binding(first), "first_rules.py": "LIMIT = 1"})
    alone = hashes()
    second = "second: {import: second_rules, time_limit_s: 2}"
    write_files(folder, {"task.yaml": pole_binding(second, first), "second_rules.py": "LIMIT = 2"})
    assert hashes() == alone

    write_files(folder, {"first_rules.py": "from second_rules import LIMIT"})
    borrowing = hashes()
    write_files(folder, {"second_rules.py": "LIMIT = 3"})
    assert set(hashes()).isdisjoint(borrowing)


@pytest.mark.parametrize(
    ("shared", "member", "message"),
    [
        ("", "bad: {time_limit_s: -1}", r"poles.yaml:9: the task bad: time_limit_s: found -1"),
        ("", "bad:\n    action:\n      mod: delta", r"poles.yaml:11: the task bad: action.mod: unknown key"),
        ("action: {size: 0}\n", "bad: {action: {mode: delta}}", r"poles.yaml:7: the task bad: action.size: found 0"),
        ("", "bad: {kind: batched}", r"poles.yaml:2: the task bad: id: unknown key"),
        ("", "bad: {tasks: {inner: {}}}", r"poles.yaml:9: the task bad: tasks: unknown key"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_member(workspace, shared, member, message):
    write_poles(workspace.root, "good: {action: {size: 1}}", member, shared=shared)
    tasks = TaskRegistry(workspace)
    assert tasks["good"].kind == "gymnasium"
    with pytest.raises(InputError, match=message):
        tasks["bad"]


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("Long_Pole:", r"poles.yaml:8: tasks.Long_Pole: .* as 'long-pole'"),
        ("poles:", "the name of the whole binding"),
        ("long: 3", r"poles.yaml:8: tasks.long: found 3"),
        ("peg-insertion:", r"poles.yaml:8: the task peg-insertion: there is already a task"),
        ("", "a line for each task"),
    ],
)
def test_a_bad_list_of_members_is_refused(workspace, member, message):
    write_poles(workspace.root, member)
    with pytest.raises(InputError, match=message):
        TaskRegistry(workspace).find("poles")


@pytest.mark.parametrize(
    ("selectors", "selected"),
    [
        (["poles"], ["peg-a", "peg-b", "long"]),
        (["peg-*"], ["peg-a", "peg-b"]),
        (["long", "poles", "peg-insertion"], ["long", "peg-a", "peg-b", "peg-insertion"]),
        (["!peg-[b]", "poles"], ["peg-a", "long"]),
    ],
)
def test_tasks_are_selected_by_name_binding_or_pattern(workspace, selectors, selected):
    write_poles(workspace.root, "peg-a:", "peg-b:", "long:")
    assert TaskRegistry(workspace).select(selectors) == selected


@pytest.mark.parametrize("selectors", [["long", "door-*"], ["poles", "!lung"], ["long", "!poles"], []])
def test_a_selector_that_stands_for_no_task_is_an_error(workspace, selectors):
    write_poles(workspace.root, "long:")
    with pytest.raises(InputError, match=r"[Nn]o task"):
        TaskRegistry(workspace).select(selectors)


def test_a_pattern_is_not_matched_while_a_binding_cannot_be_read(workspace):
    write_poles(workspace.root, "long:")
    write_files(workspace.root, {"tasks/more.yaml": "tasks: {longer: [}"})
    tasks = TaskRegistry(workspace)
    assert tasks.select(["poles"]) == ["long"]
    with pytest.raises(InputError, match=r"more.yaml:1: not valid YAML"):
        tasks.select(["long*"])
