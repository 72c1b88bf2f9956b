"""What rsl_rl and Isaac Lab export acts as the trained model does, both on the host and as one batch."""

import runpy
import sys
from collections import Counter
from functools import cache, partial
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
import pytest
from exported_policies import ENTRIES, VECTOR, export_actor, make_actor, spec_for

from simgate.policies.kinds import load_policy
from tests.support.devices import engine_device
from tests.support.policy_batches import (
    as_tensors,
    assert_batch_acts_as_the_host_does,
    batch_actions,
    host_actions,
    random_ticks,
)

pytestmark = [pytest.mark.isaac, pytest.mark.filterwarnings("ignore")]  # torch's exporters warn about themselves.
ACTIONS = 5
SHAPE = (3, 12, 16)
ACTORS = {
    "mlp": {"width": 6},
    "lstm": {"width": 6, "memory": "lstm", "memory_layers": 2},
    "gru": {"width": 6, "memory": "gru"},
    "camera": {"width": 0, "images": {"base_image": SHAPE}},
    "two cameras": {"width": 6, "images": {"base_image": SHAPE, "wrist_image": SHAPE}},
}
GROUP_BY_TERM = {"joints": VECTOR, "front": "base_image", "hand": "wrist_image"}


def small_actor(name):
    return make_actor(actions=ACTIONS, hidden_layers=[16], memory_width=8, **ACTORS[name])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Return a function that exports an actor, once, and gives its spec. Its observations are named after terms."""

    @cache
    def export(name, kind):
        path = export_actor(small_actor(name), tmp_path_factory.mktemp("export"), kind)
        images = {term: SHAPE for term, group in GROUP_BY_TERM.items() if group in ACTORS[name].get("images", ())}
        vectors = {"joints": 6} if ACTORS[name]["width"] else {}
        return spec_for(path, vectors, ACTIONS, images=images, prepared_images=list(images))

    return export


def trained_actions(actor, ticks):
    import torch
    from tensordict import TensorDict

    actions = []
    for tick in ticks:
        groups = {GROUP_BY_TERM[term]: torch.tensor(values, dtype=torch.float32) for term, values in tick.items()}
        actions.append(actor(TensorDict(groups).auto_batch_size_(1)).detach().numpy())
    return np.stack(actions)


@pytest.mark.parametrize("kind", ENTRIES)
@pytest.mark.parametrize("name", ACTORS)
def test_an_export_acts_as_its_model_does_on_both_paths(exported, name, kind):
    spec = exported(name, kind)
    policy = load_policy(spec)
    ticks = random_ticks(spec, count=8)
    expected = trained_actions(small_actor(name), ticks)

    assert host_actions(policy, ticks) == pytest.approx(expected, abs=1e-5)
    assert batch_actions(policy, ticks) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ENTRIES)
@pytest.mark.parametrize("name", ["mlp", "lstm", "gru"])
def test_an_episodes_actions_are_the_same_bits_in_any_row_of_any_batch(exported, name, kind):
    spec = exported(name, kind)
    policy = load_policy(spec)
    ticks = random_ticks(spec, count=300)
    actions = batch_actions(policy, ticks)
    for rows in ([299], [7, 200, 0], list(range(100, 170))):
        some_episodes = [{"joints": tick["joints"][rows]} for tick in ticks]
        assert np.array_equal(batch_actions(policy, some_episodes), actions[:, rows])


@pytest.mark.parametrize("kind", ENTRIES)
@pytest.mark.parametrize("name", ["lstm", "two cameras"])
def test_a_tick_makes_the_same_calls_for_any_number_of_episodes_and_copies_nothing_to_the_host(exported, name, kind):
    spec = exported(name, kind)
    policy = load_policy(spec)

    def calls_in_a_tick(count):
        batch = policy.start_batch(count, engine_device())
        observations = as_tensors(random_ticks(spec, count, tick_count=1)[0])
        batch.act(observations)
        calls = Counter()

        def record(frame, event, function):
            if event == "call":
                calls[frame.f_code.co_name] += 1
            elif event == "c_call":
                calls[function.__qualname__] += 1

        sys.setprofile(record)
        try:
            batch.act(observations)
        finally:
            sys.setprofile(None)
        return calls

    calls = calls_in_a_tick(64)
    assert calls["Tensor.copy_"] and calls == calls_in_a_tick(256)
    assert not calls.keys() & {"Tensor.numpy", "Tensor.cpu", "Tensor.tolist", "Tensor.item", "__array__", "to_host"}


@pytest.mark.parametrize("memory", ["lstm", "gru"])
@pytest.mark.parametrize("exporter", ["jit", "onnx", "older onnx"])
def test_what_isaac_labs_own_exporter_writes_runs_as_one_batch(tmp_path, monkeypatch, exporter, memory):
    import torch

    # Importing its package would start Isaac Lab.
    source = distribution("isaaclab").locate_file("isaaclab_rl/rsl_rl/exporter.py")
    exporters = runpy.run_path(str(source), run_name="exporter")
    actor = small_actor(memory)
    trained = SimpleNamespace(is_recurrent=True, actor=actor.mlp, memory_a=actor.rnn)
    if exporter == "older onnx":  # This was the default before torch 2.9.
        monkeypatch.setattr(torch.onnx, "export", partial(torch.onnx.export, dynamo=False))
    export = exporters["export_policy_as_" + exporter.removeprefix("older ")]
    export(trained, normalizer=actor.obs_normalizer, path=str(tmp_path))

    path = tmp_path / ("policy.pt" if exporter == "jit" else "policy.onnx")
    assert_batch_acts_as_the_host_does(spec_for(path, {"joints": 6}, ACTIONS))


@pytest.mark.parametrize("kind", ENTRIES)
def test_checkpoints_add_takes_a_camera_export_whose_input_is_named_after_its_group(workspace, simgate, tmp_path, kind):
    from simgate.policies.checkpoints import read_checkpoint

    actor = make_actor(0, ACTIONS, [8], images={"base_image": (3, 96, 96)})
    path = export_actor(actor, tmp_path / "exported", kind)
    added = simgate("checkpoints", "add", path, "--task", "ur3-pick-place", "--observations", "rgb")

    spec = read_checkpoint(workspace.root / added["folder"], workspace).policy_spec(workspace)
    ticks = random_ticks(spec, count=2, tick_count=1)
    expected = trained_actions(actor, [{"front": np.moveaxis(ticks[0]["rgb"], 3, 1) / 255}])
    assert host_actions(load_policy(spec), ticks) == pytest.approx(expected, abs=1e-5)
