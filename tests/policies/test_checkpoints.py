"""Models load as people export them, from a file, a bucket or MLflow, and must match their task."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from ruamel.yaml import YAML

from simgate.policies.base import BLOCK_SIZE, PolicySpec
from simgate.policies.kinds import load_policy
from tests.support.paths import EXAMPLE, PROJECT
from tests.support.rail_task import model_task
from tests.support.workspaces import TASK, UNILLUSTRATED, copy_checkpoints, set_params, write_files, write_scenario

OBSERVATIONS = "part_pos,part_yaw,tool_pos,tool_yaw,gripper_width,bin_pos,obstacle_pos"


def save(path, nodes, inputs, outputs, **weights):
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in one.items()]
        for one in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "policy", *ends, [numpy_helper.from_array(v, k) for k, v in weights.items()])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)


def loaded(tmp_path, *graph, **weights):
    save(tmp_path / "p.onnx", *graph, **weights)
    return load_policy(PolicySpec("onnx", str(tmp_path), "p.onnx", {"x": 2}, 2))


@pytest.mark.parametrize(
    ("node", "block"),
    [
        (helper.make_node("Neg", ["obs"], ["actions"]), BLOCK_SIZE),
        (helper.make_node("Reshape", ["obs", "one_row"], ["actions"]), 1),
        (helper.make_node("Softmax", ["obs"], ["actions"], axis=0), 1),
    ],
)
def test_a_batch_of_one_is_widened_only_where_the_answers_stay_the_same(tmp_path, node, block):
    policy, x = (
        loaded(tmp_path, [node], {"obs": [1, 2]}, {"actions": [1, 2]}, one_row=np.array([1, 2])),
        np.arange(200.0).reshape(100, 2),
    )
    expected = {"Neg": -x, "Reshape": x, "Softmax": np.ones_like(x)}[node.op_type]
    assert policy.block == block and np.array_equal(policy.act(np.arange(100), {"x": x}), expected)


def test_recurrent_state_belongs_to_one_episode(tmp_path):
    nodes = [
        helper.make_node("Add", ["h_in", "obs"], ["h_out"]),
        helper.make_node("ReduceMax", ["h_out", "first"], ["actions"], keepdims=0),
    ]
    policy = loaded(
        tmp_path,
        nodes,
        {"obs": [1, 2], "h_in": [3, 1, 2]},
        {"h_out": [3, 1, 2], "actions": [1, 2]},
        first=np.array([0]),
    )

    def sums(*slots):
        return policy.act(np.array(slots), {"x": np.array([[slot + 1.0, 0] for slot in slots])})[:, 0].tolist()

    for slot in range(3):
        policy.reset(slot, 0)
    assert [sums(0, 1, 2), sums(2, 0)] == [[1, 2, 3], [6, 2]]
    policy.reset(2, 0)
    assert sums(0, 1, 2) == [3, 4, 3] and policy.block == BLOCK_SIZE


def test_every_mismatch_with_the_task_is_named_before_any_rollout(workspace, simgate):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "nominal")
    manifest = {"task": TASK, "kind": "onnx", "entry": "policy.onnx", "observations": OBSERVATIONS.split(",")}
    before = simgate("checkpoints")["checkpoints"][0]["sha256"]
    wrong = {
        "units": {"part_pos": "mm", "tool_yaw": "degrees", "bin_pos": "metres"},
        "action": {"mode": "absolute", "scale": 0.1},
        "control_hz": 50,
    }
    write_files(workspace.checkpoints, {"fast/manifest.yaml": manifest | wrong})
    for answer in (simgate("rollout"), simgate("run"), simgate("replay", "nominal:0")):
        lines = [line.partition("manifest.yaml: ")[2] for line in answer["error"].splitlines()[1:]]
        assert answer.status == 2 and [line.partition(":")[0] for line in lines] == [
            "units",
            "units",
            "action.mode",
            "action.scale",
            "control_hz",
        ]
    assert "it runs at 50 Hz, and the task at 20 Hz" in lines[-1] and not (workspace.state / "episodes").exists()
    assert simgate("checkpoints")["checkpoints"][0]["sha256"] == before


def test_an_order_that_is_not_the_tasks_own_is_a_mismatch(workspace, simgate):
    model_task(workspace)
    save(
        workspace.root / "p.onnx",
        [helper.make_node("MatMul", ["obs", "w"], ["actions"])],
        {"obs": [1, 5]},
        {"actions": [1, 1]},
        w=np.ones((5, 1), np.float32),
    )
    assert (
        "the task's is speed, crate, sent"
        in simgate("checkpoints", "add", "p.onnx", "--task", "ride", "--observations", "crate,speed,sent")["error"]
    )
    assert (
        "--action-mode"
        in simgate("checkpoints", "add", "p.onnx", "--task", "ride", "--action-mode", "relative")["error"]
    )
    assert simgate("checkpoints", "add", "p.onnx", "--task", "ride", "--control-hz", 20).status == 0


def test_weights_that_lie_beside_a_model_come_with_it(workspace, simgate, bucket, tmp_path):
    model, flags = tmp_path / "p.onnx", ("--task", TASK, "--observations", OBSERVATIONS)
    whole = onnx.load(EXAMPLE / "checkpoints" / "fast" / "policy.onnx")
    onnx.save(whole, model, save_as_external_data=True, location="p.onnx.data")
    for name in ("p.onnx", "p.onnx.data"):
        bucket.put(f"runs/{name}", (tmp_path / name).read_bytes())
    here = simgate("checkpoints", "add", model, *flags)
    fetched = simgate("checkpoints", "add", f"s3://{bucket.name}/runs/p.onnx", "--name", "q", *flags)
    assert here["sha256"] == fetched["sha256"] and (workspace.checkpoints / "q" / "p.onnx.data").is_file()
    (tmp_path / "p.onnx.data").unlink()
    assert "p.onnx.data, which is not beside it" in simgate("checkpoints", "add", model, "--name", "r", *flags)["error"]


def test_a_checkpoint_is_the_same_from_a_file_a_bucket_and_mlflow(workspace, simgate, bucket):
    from mlflow import MlflowClient

    source, flags = EXAMPLE / "checkpoints" / "fast", ("--task", TASK, "--observations", OBSERVATIONS)
    for name in ("policy.onnx", "manifest.yaml"):
        bucket.put(f"runs/7/{name}", (source / name).read_bytes())
    bucket.put("runs/70/other.onnx", b"")
    uri = f"sqlite:///{workspace.root / 'ours.db'}"
    set_params(workspace.root, mlflow__tracking_uri=uri)
    shutil.copytree(source, workspace.root / "logged", ignore=shutil.ignore_patterns("*.yaml"))
    client = MlflowClient(uri, uri)
    client.create_registered_model("picker")
    client.set_registered_model_alias(
        "picker", "next", client.create_model_version("picker", (workspace.root / "logged").as_uri()).version
    )
    added = [
        simgate("checkpoints", "add", source),
        simgate("checkpoints", "add", f"s3://{bucket.name}/runs/7"),
        simgate("checkpoints", "add", f"s3://{bucket.name}/runs/7/policy.onnx", *flags),
        simgate("checkpoints", "add", "models:/picker@next", *flags),
    ]
    assert [one["name"] for one in added] == ["fast", "7", "policy", "picker-next"] and len(
        {one["sha256"] for one in added}
    ) == 1
    for address in (f"s3://{bucket.name}/runs/8", "models:/picker/9"):
        assert simgate("checkpoints", "add", address, *flags).status == 2


@pytest.mark.slow
def test_one_checkpoint_is_gated_on_all_of_its_tasks(workspace, simgate_on_prefect):
    root, tasks = workspace.root, {}
    for example, name, task in (("peg", "compliant", "peg-insertion"), ("aisle", "yielding", "aisle-crossing")):
        shutil.copytree(
            PROJECT / "examples" / example / "checkpoints" / name, root / "checkpoints" / "both", dirs_exist_ok=True
        )
        shutil.copy(PROJECT / "examples" / example / "scenarios" / f"{example}-nominal.yaml", root / "scenarios")
        tasks[task] = YAML(typ="safe").load(root / "checkpoints" / "both" / "manifest.yaml")
        del tasks[task]["task"], tasks[task]["kind"]
    sheet = "checkpoint,task,successes,trials\nboth,peg-insertion,60,60\nboth,aisle-crossing,30,60\nboth,,9,9\n"
    write_files(root, {"checkpoints/both/manifest.yaml": {"kind": "python", "tasks": tasks}, "inbox/trials.csv": sheet})
    set_params(root, suite__episodes=60, suite__correlation_episodes=4, gate__probes__episodes=4, **UNILLUSTRATED)
    answer = simgate_on_prefect("run")
    assert (answer.status, answer["tasks"]) == (10, ["aisle-crossing", "peg-insertion"])
    assert {check["name"] for check in answer["checks"] if check["status"] in ("hold", "insufficient")} == {
        "trials@aisle-crossing",
        "trials/nominal@aisle-crossing",
    }
    assert answer.check("unmatched")["numbers"] == {"trials": 9} and answer["mlflow_run"]
    assert answer.check("success/peg-nominal@peg-insertion")["status"] == "pass"
