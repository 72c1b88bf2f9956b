"""A policy is told its task in words, and each episode records what it was told."""

import numpy as np
import onnx
import polars as pl
import pytest
from onnx import TensorProto, helper

from simgate import evaluate
from simgate.errors import InputError
from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy
from tests.support.errands import GYM_ID, KEYS, listener, write_errand, write_listener
from tests.support.workspaces import make_workspace

WORDINGS = ["fetch the red ball", "bring me the red one", "red ball, please"]


def test_the_only_text_observation_is_the_instruction():
    episodes = evaluate(GYM_ID, listener, keys=KEYS, listens=True, episodes=12)
    assert episodes["success"].all()
    assert set(episodes["instruction"]) == {"fetch the red ball", "fetch the blue ball"}


def test_a_policy_that_does_not_take_the_instruction_gets_and_records_none():
    def act(observations):
        assert list(observations) == ["position"]
        return [1.0]

    episodes = evaluate(GYM_ID, act, keys=KEYS, episodes=4)
    assert episodes["crash"].is_null().all()
    assert episodes["instruction"].is_null().all()


def test_an_episodes_seed_draws_its_wording_and_changes_nothing_else():
    def go_right(observations):
        return [1.0]

    plain = evaluate(GYM_ID, go_right, keys=KEYS, episodes=30)
    worded = evaluate(GYM_ID, go_right, keys=KEYS | {"instruction": WORDINGS}, episodes=30)
    fewer = evaluate(GYM_ID, go_right, keys=KEYS | {"instruction": WORDINGS}, episodes=5)
    assert set(worded["instruction"]) == set(WORDINGS)
    assert worded.drop("instruction").equals(plain.drop("instruction"))
    assert fewer.equals(worded.head(5))


def test_a_batched_policy_gets_a_list_of_texts_from_a_key_of_the_info():
    def act(observations):
        assert type(observations["instruction"]) is list
        return [[1.0 if text == "BLUE" else -1.0] for text in observations["instruction"]]

    episodes = evaluate(GYM_ID, act, keys=KEYS | {"instruction": {"signal": "info.order"}}, batched=True, episodes=9)
    assert episodes["success"].all()


def test_a_mujoco_class_gives_its_instruction_among_its_observations(tmp_path):
    model = tmp_path / "slider.xml"
    body = '<body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/></body>'
    model.write_text(f'<mujoco><worldbody>{body}</worldbody><actuator><motor joint="x"/></actuator></mujoco>')

    class Slide:
        def __init__(self, model, data, rng):
            self.data = data
            self.side = rng.choice([-1, 1])

        def observe(self):
            return {"x": self.data.qpos, "order": "go to the blue end" if self.side > 0 else "go to the red end"}

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return self.side * self.data.qpos[0] > 0

    keys = {"model": model, "period_s": 0.02, "time_limit_s": 0.1, "violation": "none"}
    episodes = evaluate(Slide, listener, keys=keys, listens=True, episodes=8)
    assert episodes["success"].all()
    assert episodes["instruction"].n_unique() == 2


def test_a_built_in_task_has_an_instruction():
    episodes = evaluate("peg-insertion", lambda observations: 1 / 0, listens=True, episodes=1)
    assert episodes["instruction"].to_list() == ["Put the peg into the hole."]


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ({"signal": "mision"}, "no text observation 'mision'.*mission"),
        ({"Pick up": "the ball"}, "Quote a text that contains a colon"),
        (["go", 3], "found 3"),
        (" ", "not blank"),
        ([], "at least one wording"),
    ],
)
def test_a_wrong_instruction_key_is_refused(instruction, message):
    with pytest.raises(InputError, match=message):
        evaluate(GYM_ID, listener, keys=KEYS | {"instruction": instruction}, episodes=1)


def test_a_signal_that_is_no_text_makes_the_episode_an_error():
    episodes = evaluate(GYM_ID, listener, keys=KEYS | {"instruction": {"signal": "info.near"}}, episodes=1)
    assert "info.near is" in episodes["error"][0]


@pytest.mark.slow
def test_a_change_within_an_episode_reaches_the_policy_the_table_and_the_replay(tmp_path, simgate, monkeypatch):
    root = make_workspace(tmp_path).root
    monkeypatch.chdir(root)
    write_errand(root, arguments={"changes_at": 2})
    write_listener(root)
    simgate("rollout", "--checkpoint", "listener", "--episodes", 2, "--out", "episodes.csv")
    episode = pl.read_csv(root / "episodes.csv").row(0, named=True)
    assert episode["success"]

    replay = simgate("replay", episode["key"])
    [change] = replay["later_instructions"]
    assert replay["instruction"] == episode["instruction"]
    assert change["time_s"] == 0.2
    assert {change["text"], episode["instruction"]} == {"fetch the red ball", "fetch the blue ball"}


def _onnx_listener(folder, text_shape):
    """Write a model whose action is the position, plus 1 if the instruction is `right`."""
    nodes = [
        helper.make_node("LabelEncoder", ["text"], ["code"], domain="ai.onnx.ml", **_CODES),
        helper.make_node("Flatten", ["code"], ["column"]),
        helper.make_node("Add", ["column", "obs"], ["actions"]),
    ]
    inputs = [
        helper.make_tensor_value_info("text", TensorProto.STRING, text_shape),
        helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", 1]),
    ]
    output = helper.make_tensor_value_info("actions", TensorProto.FLOAT, ["batch", 1])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    graph = helper.make_graph(nodes, "listener", inputs, [output])
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), folder / "policy.onnx")


_CODES = {"keys_strings": ["right"], "values_floats": [1.0], "default_float": 0.0}
_OBSERVATIONS = {"position": np.array([[0.5], [0.25]]), "instruction": np.array(["left", "right"], dtype=object)}


@pytest.mark.parametrize("text_shape", [["batch"], ["batch", 1]])
def test_an_onnx_model_takes_the_instruction_as_a_tensor_of_strings(tmp_path, text_shape):
    _onnx_listener(tmp_path, text_shape)
    policy = load_policy(PolicySpec("onnx", str(tmp_path), "policy.onnx", {"position": 1}, 1, takes_instruction=True))
    assert policy.act(np.arange(2), _OBSERVATIONS).tolist() == [[0.5], [1.25]]
    with pytest.raises(InputError, match="List `instruction` among its observations"):
        load_policy(PolicySpec("onnx", str(tmp_path), "policy.onnx", {"position": 1}, 1))
