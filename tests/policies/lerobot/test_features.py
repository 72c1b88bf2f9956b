"""`checkpoints add` finds a LeRobot policy, and matches its inputs to a task. None of this needs lerobot."""

import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgate.errors import InputError
from simgate.policies.checkpoints import read_checkpoints
from simgate.policies.interface import find_mismatches
from simgate.policies.lerobot.features import find_feature_mismatches, match_features
from simgate.policies.lerobot.pretrained import TrainingData, default_name, find_pretrained, read_pretrained
from simgate.policies.manifest import Manifest
from simgate.tasks.spec import Actions, TaskSpec
from simgate.zoo.ur3.pick_place import PickPlace
from tests.support.paths import EXAMPLE
from tests.support.workspaces import TASK, write_files

STATE = "observation.state"
TOP = "observation.images.top"
TOKENIZER = {"registry_name": "tokenizer_processor", "config": {}}


def save(folder, inputs, action_width=2, steps=(), **config):
    """Write the JSON files of a policy. `inputs` are shapes by name, and one with three axes is a camera's."""
    features = {
        name: {"type": "VISUAL" if len(shape) == 3 else "STATE", "shape": shape} for name, shape in inputs.items()
    }
    outputs = {"action": {"type": "ACTION", "shape": [action_width]}}
    files = {
        "config.json": {"type": "act", "input_features": features, "output_features": outputs} | config,
        "policy_preprocessor.json": {"steps": list(steps)},
        "policy_postprocessor.json": {"steps": []},
    }
    write_files(folder, {name: json.dumps(content) for name, content in files.items()})
    return folder


def task(vectors, cameras=(), **fields):
    views = dict.fromkeys(cameras, (48, 64, 3))
    return TaskSpec("t", 0.1, 1.0, None, vectors, Actions([0.0, 0.0]), views=views, colour_views=cameras, **fields)


def matched(folder, spec):
    """Return the features that are matched, and the mismatches as one text."""
    policy = read_pretrained(folder)
    features = match_features(policy, spec, TrainingData())
    return features, "\n".join(find_feature_mismatches(policy, features, spec))


@pytest.mark.parametrize(
    ("inputs", "spec", "sources"),
    [
        (
            {STATE: [2], "observation.environment_state": [16], "observation.image": [3, 48, 64]},
            task({"environment_state": 16, "agent_pos": 2}, ["pixels"]),
            [["agent_pos"], ["environment_state"], ["pixels"]],
        ),
        (
            {TOP: [3, 48, 64], "observation.force": [3], "observation.images.empty_camera_0": [3, 9, 9]},
            task({"force": 3}, ["pixels.side", "pixels.top"]),
            [["pixels.top"], ["force"]],
        ),
        (
            {STATE: [18], TOP: [3, 48, 64]},  # As `dataset export` names them.
            task({"environment_state": 16, "agent_pos": 2}, ["top", "side"]),
            [["environment_state", "agent_pos"], ["top"]],
        ),
    ],
)
def test_inputs_are_matched_by_lerobots_names_and_by_our_datasets(tmp_path, inputs, spec, sources):
    features, mismatches = matched(save(tmp_path, inputs), spec)
    assert list(features.values()) == sources
    assert not mismatches


def test_a_camera_that_was_renamed_for_training_is_matched_by_its_name_in_the_dataset(tmp_path):
    swap = {TOP: "observation.images.side", "observation.images.side": TOP}
    steps = [{"registry_name": "rename_observations_processor", "config": {"rename_map": swap}}]
    features, _ = matched(save(tmp_path, dict.fromkeys(swap, (3, 48, 64)), steps=steps), task({}, ["top", "side"]))
    assert features == {TOP: ["side"], "observation.images.side": ["top"]}


@pytest.mark.parametrize(
    ("inputs", "config", "message"),
    [
        ({STATE: [7]}, {}, "observation.state has 7 values, and the task's agent_pos has 2."),
        ({TOP: [3, 64, 48]}, {}, "was trained at 64x48 pixels, and the task's top has 48x64."),
        ({TOP: [1, 48, 64]}, {}, "only colour cameras"),
        ({"observation.images.wrist": [3, 48, 64]}, {}, "offers top (48x64). Name it with --features"),
        ({STATE: [2]}, {"action_width": 6}, "the policy gives 6 values, and the task takes 2."),
    ],
)
def test_each_mismatch_is_named(tmp_path, inputs, config, message):
    _, mismatches = matched(save(tmp_path, inputs, **config), task({"agent_pos": 2}, ["top"]))
    assert message in mismatches


def test_a_policy_that_resizes_its_images_takes_any_size(tmp_path):
    _, mismatches = matched(save(tmp_path, {TOP: [3, 9, 9]}, resize_imgs_with_padding=[8, 8]), task({}, ["top"]))
    assert not mismatches


@pytest.mark.parametrize(("policy_type", "is_told"), [("act", False), ("xvla", True)])
def test_only_a_policy_that_may_read_the_instruction_gets_it(tmp_path, policy_type, is_told):
    spec = task({"agent_pos": 2}, instruction="Push.")
    features, _ = matched(save(tmp_path, {STATE: [2]}, type=policy_type), spec)
    assert features.get("task") == (["instruction"] if is_told else None)


def test_a_training_run_stands_for_its_last_checkpoint(tmp_path):
    run = tmp_path / "run"
    earlier, later = (save(run / f"checkpoints/{step}/pretrained_model", {STATE: [2]}) for step in ("900", "1000"))
    for path in (run, run / "checkpoints", later.parent, later):
        assert find_pretrained(path) == later
    (run / "checkpoints/last").symlink_to("900")
    assert find_pretrained(run).resolve() == earlier
    assert default_name(find_pretrained(run)) == "run-900"
    assert find_pretrained(tmp_path) is None


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just("act"),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.sampled_from(["type", "shape", "action"]), items),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(["type", "input_features", "output_features"]), _JSON)
def test_a_damaged_config_is_bad_input(tmp_path_factory, key, value):
    folder = save(tmp_path_factory.mktemp("policy"), {STATE: [2]}, **{key: value})
    with suppress(InputError):
        assert read_pretrained(folder).action_width > 0


@pytest.fixture
def picker(tmp_path):
    """Return a policy for the pick and place, which takes 6 values and its camera."""
    side = PickPlace.spec.image_px
    inputs = {STATE: [6], "observation.images.rgb": [3, side, side]}
    return save(tmp_path / "picker", inputs, PickPlace.spec.actions.size)


def test_the_training_data_gives_the_order_of_the_state_and_the_control_rate(workspace, simgate, picker, tmp_path):
    names = [f"{name}.{index}" for name in ("tool_pos", "part_pos") for index in range(3)]
    write_files(picker, {"train_config.json": json.dumps({"dataset": {"root": str(tmp_path)}})})
    write_files(tmp_path, {"meta/info.json": json.dumps({"fps": 30, "features": {STATE: {"names": names}}})})
    assert "it runs at 30 Hz, and the task at 20 Hz" in simgate("checkpoints", "add", picker, "--task", TASK)["error"]

    added = simgate("checkpoints", "add", picker, "--task", TASK, "--control-hz", 20)
    assert "It was not loaded, since lerobot is not installed" in added.err
    [checkpoint] = read_checkpoints(workspace)
    assert checkpoint.manifest.features == {STATE: ("tool_pos", "part_pos"), "observation.images.rgb": ("rgb",)}


def test_features_that_are_given_are_part_of_the_id(workspace, simgate, picker):
    add = ("checkpoints", "add", picker, "--task", TASK)
    assert "--features observation.state=NAME+NAME" in simgate(*add)["error"]
    first = simgate(*add, "--features", f"{STATE}=part_pos+tool_pos")
    second = simgate(*add, "--features", f"{STATE}=tool_pos+part_pos", "--name", "swapped")
    assert first["sha256"] != second["sha256"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features", "observation.stat=part_pos"], "no input 'observation.stat'. Did you mean 'observation.state'?"),
        (["--features", f"{STATE}=part_poss"], "the task has no 'part_poss'"),
        (["--features", f"{STATE}=rgb+part_pos"], "cannot be made of rgb + part_pos"),
        (["--features", f"{STATE}="], "no observation is matched to it"),
        (["--features", "part_pos"], "write 'part_pos' as FEATURE=NAME"),
        (["--observations", "part_pos"], "Write --features"),
    ],
)
def test_bad_options_add_nothing(workspace, simgate, picker, options, message):
    assert message in simgate("checkpoints", "add", picker, "--task", TASK, *options)["error"]
    assert not read_checkpoints(workspace)


def test_a_policy_with_a_tokenizer_is_never_left_without_an_instruction(tmp_path):
    folder = save(tmp_path, {STATE: [2]}, steps=[TOKENIZER], type="smolvla")
    spec = task({"agent_pos": 2})
    features, _ = matched(folder, spec)
    [mismatch] = find_mismatches(Manifest(task="t", kind="lerobot", features=features), spec)
    assert "the task has no instruction" in mismatch
    [mismatch] = find_feature_mismatches(read_pretrained(folder), {STATE: ["agent_pos"]}, spec)
    assert "Add `task: instruction`" in mismatch


def test_an_onnx_export_in_the_folder_is_the_policy_unless_the_kind_is_given(workspace, simgate, picker):
    [export] = (EXAMPLE / "checkpoints/fast").glob("*.onnx")
    shutil.copy(export, picker)
    add = ("checkpoints", "add", picker, "--task", TASK)
    observations = "part_pos,part_yaw,tool_pos,tool_yaw,gripper_width,bin_pos,obstacle_pos"
    assert simgate(*add, "--observations", observations)["kind"] == "onnx"
    assert (
        simgate(*add, "--kind", "lerobot", "--name", "original", "--features", f"{STATE}=part_pos+tool_pos").status == 0
    )


def test_a_policy_of_an_older_lerobot_is_told_how_to_convert(workspace, simgate, picker):
    (picker / "policy_preprocessor.json").rename(picker / "model.safetensors")
    assert "migrate_policy_normalization" in simgate("checkpoints", "add", picker, "--task", TASK)["error"]


@pytest.mark.parametrize("address", ["checkpoints/typo", "exported/policy.onnx", "outputs/train/run"])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(workspace, simgate, address):
    assert simgate("checkpoints", "add", address, "--task", TASK)["error"] == f"There is no file or folder {address}."
