"""An ONNX model runs as one batch if that gives each episode what it would get alone, and otherwise does not."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from exported_policies import spec_for

import simgate.policies
from simgate.policies.batches import onnx_batch
from simgate.policies.kinds import load_policy
from simgate.system.cores import usable_cores
from simgate.system.devices import TorchDevice, to_host
from tests.support.devices import engine_device, gpu_or_skip
from tests.support.policy_batches import (
    as_tensors,
    assert_batch_acts_as_the_host_does,
    batch_actions,
    host_actions,
    random_ticks,
)

TERMS = {"position": 1, "speed": 1}
NEGATE = "(float[1, 2] obs) => (float[1, 2] actions) { actions = Neg (obs) }"
without_cuda = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="ONNX Runtime can use a GPU here"
)


def write_model(folder, graph):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> policy {graph}')
    onnx.save(model, folder / "policy.onnx")
    return folder / "policy.onnx"


@pytest.mark.isaac
@pytest.mark.parametrize(
    "graph",
    [
        NEGATE,
        "(float[N, 2] obs) => (float[N, 2] actions) { actions = Neg (obs) }",
        "(double[1, 2] obs) => (double[1, 2] actions) { actions = Neg (obs) }",
        """(float[1, 2] obs, float[1, 2] sum_in) => (float[1, 2] actions, float[1, 2] sum_out) {
            sum_out = Add (sum_in, obs)
            actions = Neg (sum_in)
        }""",
        """(float[1, 2] obs) => (float[1, 2] actions) {
            one_row = Constant <value = int64[2] {1, -1}> ()
            actions = Reshape (obs, one_row)
        }""",
        """(float[4, 2] obs) => (float[4, 2] actions) <int64[1] flat = {8}, int64[2] rows = {4, 2}> {
            values = Reshape (obs, flat)
            actions = Reshape (values, rows)
        }""",
    ],
    ids=["fixed", "free", "double", "state", "reshape", "fixed at 4"],
)
def test_a_batch_acts_as_the_host_does(tmp_path, graph):
    assert_batch_acts_as_the_host_does(spec_for(write_model(tmp_path, graph), TERMS, 2), count=70)


@pytest.mark.isaac
@pytest.mark.parametrize(("path", "width", "actions"), [("go1/go1_policy.onnx", 48, 12), ("t1/t1_policy.onnx", 85, 23)])
def test_a_walking_policy_from_another_exporter_runs_as_one_batch(public_data, path, width, actions):
    assert_batch_acts_as_the_host_does(spec_for(public_data / "policies" / path, {"state": width}, actions))


@pytest.mark.isaac
@pytest.mark.parametrize(
    ("image_type", "shape", "axes"),
    [("float", "3, 6, 8", [2, 3]), ("float", "6, 8, 3", [1, 2]), ("uint8", "3, 6, 8", [2, 3])],
)
def test_a_cameras_image_reaches_a_batch_as_it_reaches_the_host(tmp_path, image_type, shape, axes):
    graph = f"""({image_type}[1, {shape}] rgb) => (float[1, 3] actions) {{
        floats = Cast <to = 1> (rgb)
        actions = ReduceMean <axes = {axes}, keepdims = 0> (floats)
    }}"""
    assert_batch_acts_as_the_host_does(spec_for(write_model(tmp_path, graph), {}, 3, images={"rgb": (6, 8, 3)}))


@pytest.mark.isaac
@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (NEGATE, [5, 3, np.nan]),
        ("(float[1, 2] obs) => (int64[1] action) { action = ArgMax <axis = 1, keepdims = 0> (obs) }", [0, 1]),
    ],
    ids=["scores", "choice"],
)
def test_a_discrete_action_is_the_choice_or_the_one_with_the_best_score(tmp_path, graph, expected):
    policy = load_policy(spec_for(write_model(tmp_path, graph), {"state": 2}, 1, choices=(3, 5)))
    ticks = [{"state": np.array([[2.0, 1.0], [1.0, 2.0], [np.nan, 0.0]])[: len(expected)]}]
    np.testing.assert_array_equal(batch_actions(policy, ticks), np.reshape(expected, (1, -1, 1)))


@pytest.mark.isaac
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("actions = Softmax <axis = 0> (obs)", "its actions differ from those for each episode alone"),
        (
            """total = ReduceSum (obs)
            nothing = Sub (total, total)
            actions = Add (obs, nothing)""",
            "one episode's observations change the actions of another",
        ),
        (
            """largest = ReduceMax <keepdims = 0> (obs)
            limit = Constant <value = float {1e6}> ()
            is_huge = Greater (largest, limit)
            actions = If (is_huge) <
                then_branch = huge () => (float[1, 2] negated) { negated = Neg (obs) },
                else_branch = usual () => (float[1, 2] same) { same = Identity (obs) }
            >""",
            "it branches on the values of its inputs",
        ),
        (
            """nothing = Sub (obs, obs)
            actions = Div (nothing, nothing)""",
            "it gives no finite action on made-up observations",
        ),
    ],
    ids=["mixes rows", "spreads NaN", "branches", "untestable"],
)
def test_a_model_that_a_batch_might_change_stays_on_the_host_and_says_why(tmp_path, caplog, body, reason):
    path = write_model(tmp_path, f"(float[1, 2] obs) => (float[1, 2] actions) {{ {body} }}")
    assert load_policy(spec_for(path, TERMS, 2)).start_batch(8, engine_device()) is None
    [remark] = caplog.messages
    assert reason in remark


@pytest.mark.isaac
def test_a_file_that_has_changed_since_it_was_loaded_is_not_run(tmp_path):
    policy = load_policy(spec_for(write_model(tmp_path, NEGATE), TERMS, 2))
    write_model(tmp_path, NEGATE.replace("Neg", "Abs"))
    assert policy.start_batch(8, engine_device()) is None


@pytest.mark.isaac
def test_without_the_package_onnx_a_fixed_batch_stays_on_the_host_and_names_it(tmp_path, monkeypatch, caplog):
    spec = spec_for(write_model(tmp_path, NEGATE), TERMS, 2)
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "simgate.policies.onnx_graph", raising=False)
    monkeypatch.delattr(simgate.policies, "onnx_graph", raising=False)
    assert load_policy(spec).start_batch(8, engine_device()) is None
    assert "the package onnx, which frees it, is missing" in caplog.text


@without_cuda
@pytest.mark.parametrize("device_name", ["cpu", "cuda:0"])
def test_without_the_cuda_provider_a_batch_gets_all_the_cores_of_the_cpu(tmp_path, device_name):
    session, runs_on = onnx_batch.open_batch_session(str(write_model(tmp_path, NEGATE)), device_name)
    assert runs_on == "cpu" and session.get_session_options().intra_op_num_threads == usable_cores()


@pytest.mark.isaac
def test_on_a_gpu_a_batch_says_that_it_runs_on_the_cpu_only_if_the_cuda_provider_is_missing(tmp_path, caplog):
    device = gpu_or_skip()
    spec = spec_for(write_model(tmp_path, NEGATE), TERMS, 2)
    [tick] = random_ticks(spec, 3, tick_count=1)

    actions = load_policy(spec).start_batch(3, device).act(as_tensors(tick))

    assert str(actions.device) == device.name
    assert to_host(actions) == pytest.approx(-np.hstack([tick["position"], tick["speed"]]))
    has_provider = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    assert (f"ONNX Runtime cannot use {device.name}" in caplog.text) != has_provider


@pytest.mark.isaac
def test_a_model_that_cannot_run_on_the_engines_device_still_acts_and_says_so(tmp_path, caplog):
    spec = spec_for(write_model(tmp_path, NEGATE), TERMS, 2)
    policy = load_policy(spec)
    ticks = random_ticks(spec, 3, tick_count=1)

    batch = policy.start_batch(3, TorchDevice("cpu:1"))  # It stands for a GPU: ONNX Runtime has no provider for it.

    assert np.array_equal(batch.act(as_tensors(ticks[0])), host_actions(policy, ticks)[0])
    assert "ONNX Runtime cannot use cpu:1" in caplog.text and "onnxruntime-gpu" in caplog.text
