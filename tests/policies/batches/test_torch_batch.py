"""A TorchScript module runs as one batch if that gives each episode what it would get alone, and otherwise does not."""

import numpy as np
import pytest
from exported_policies import spec_for

from simgate.policies.kinds import load_policy
from simgate.system.devices import HOST, to_host
from tests.support.devices import engine_device, gpu_or_skip, switched
from tests.support.policy_batches import as_tensors, assert_batch_acts_as_the_host_does, batch_actions, random_ticks

pytestmark = pytest.mark.isaac
TERMS = {"position": 3, "speed": 1}
GO2_CHECKPOINTS = ["go2_cts_max2_100k.pt", "go2_moe_cts_124k.pt", "go2_moe_cts_8experts_2cmd_100k.pt"]


@pytest.fixture
def modules():
    from tests.support import torch_modules

    return torch_modules


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "HistoryInBuffer",
        "HistoryOfOneRow",
        "HistoryInList",
        "RingBuffer",
        "KeepsItsInput",
        "BranchesOnItsClock",
        "Latch",
        "Recurrent",
        "ScalesByLargestValue",
    ],
)
def test_each_row_of_a_batch_acts_as_a_copy_of_the_module_does_alone(tmp_path, modules, name, is_wrapped):
    import torch

    module = getattr(modules, name)()
    path = modules.save(modules.Wrapper(module) if is_wrapped else module, tmp_path)
    spec = spec_for(path, TERMS, 2)
    ticks = random_ticks(spec, count=4, tick_count=40)
    ticks[35]["position"][1, 0] = 100.0
    ticks[3]["speed"][0] = np.nan

    actions = batch_actions(load_policy(spec), ticks)

    for row in range(1, 4):
        alone = torch.jit.load(path)
        for tick, observations in enumerate(ticks):
            vector = np.hstack([observations[term][[row]] for term in TERMS])
            answer = alone(torch.tensor(vector, dtype=torch.float32))
            expected = answer[0] if isinstance(answer, tuple) else answer
            assert actions[tick, row] == pytest.approx(expected[0].tolist(), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("name", GO2_CHECKPOINTS)
def test_a_go2_checkpoint_runs_as_one_batch(tmp_path, public_data, modules, name, is_wrapped):
    import torch

    path = public_data / "policies" / "go2" / name
    if is_wrapped:
        path = modules.save(modules.Wrapper(torch.jit.load(path), action_width=12), tmp_path)
    assert_batch_acts_as_the_host_does(spec_for(path, {"body": 9, "joints": 36}, 12), count=3, tick_count=8)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("RecurrentAndSpreadsNan", "one episode's observations change the actions of another"),
        ("RarelyStops", "it branches on the values of its input or its state"),
        ("RarelyRandom", "it draws random numbers"),
    ],
)
def test_a_module_that_a_batch_would_change_stays_on_the_host_and_says_so_once(tmp_path, modules, caplog, name, reason):
    import torch

    policy = load_policy(spec_for(modules.save(getattr(modules, name)(), tmp_path), TERMS, 2))
    generator_state = torch.get_rng_state()

    assert policy.start_batch(8, engine_device()) is None
    assert policy.start_batch(4, engine_device()) is None

    [remark] = caplog.messages
    assert f"{tmp_path.name} cannot run as one batch on {engine_device().name}" in remark
    assert reason in remark
    assert torch.equal(torch.get_rng_state(), generator_state)


@pytest.mark.parametrize(("switch", "value"), [("allow_tf32", True), ("fp32_precision", "tf32")])
def test_a_task_that_allows_tf32_does_not_change_the_actions(public_data, switch, value):
    import torch

    gpu_or_skip()
    spec = spec_for(public_data / "policies" / "go2" / GO2_CHECKPOINTS[0], {"body": 9, "joints": 36}, 12)
    ticks = random_ticks(spec, count=256)
    expected = batch_actions(load_policy(spec), ticks)

    with switched(torch.backends.cuda.matmul, switch, value):
        assert np.array_equal(batch_actions(load_policy(spec), ticks), expected)


def test_an_engine_with_numpy_arrays_gets_no_batch_and_no_remark(tmp_path, modules, caplog):
    policy = load_policy(spec_for(modules.save(modules.Recurrent(), tmp_path), TERMS, 2))
    assert policy.start_batch(8, HOST) is None and not caplog.messages


def test_a_batch_runs_the_file_as_it_was_when_it_was_loaded(tmp_path, modules):
    spec = spec_for(modules.save(modules.Recurrent(), tmp_path), TERMS, 2)
    ticks = random_ticks(spec, 3)
    expected = batch_actions(load_policy(spec), ticks)
    policy = load_policy(spec)
    modules.save(modules.HistoryInBuffer(), tmp_path)
    assert np.array_equal(batch_actions(policy, ticks), expected)


def test_a_cameras_colour_and_depth_reach_a_batch_as_they_reach_the_host(tmp_path, modules):
    path = modules.save(modules.Looks(), tmp_path)
    assert_batch_acts_as_the_host_does(spec_for(path, TERMS, 2, images={"rgb": (6, 8, 3), "depth": (6, 8)}))


def test_a_module_cannot_overwrite_the_engines_image(tmp_path, modules):
    path = modules.save(modules.OverwritesItsImage(), tmp_path)
    spec = spec_for(path, {}, 2, images={"image": (3, 4, 4)}, prepared_images=["image"])
    [tick] = random_ticks(spec, 3, tick_count=1)
    observations = as_tensors(tick)

    actions = load_policy(spec).start_batch(3, engine_device()).act(observations)

    assert np.array_equal(to_host(actions), 2 * tick["image"][:, 0, 0, :2])
    assert np.array_equal(to_host(observations["image"]), tick["image"])


def test_on_the_host_too_each_episode_has_its_own_state_even_if_the_first_actions_hide_it(tmp_path, modules):
    policy = load_policy(spec_for(modules.save(modules.WakesLate(), tmp_path), TERMS, 2))
    observations = {name: np.ones((1, width)) for name, width in TERMS.items()}
    for seed in range(2):
        policy.reset(0, seed)
        acts = [policy.act(np.array([0]), observations).any() for _ in range(7)]
        assert acts == [False] * 5 + [True] * 2


def test_a_module_that_takes_the_instruction_gets_a_list_of_texts_on_the_host(tmp_path, modules):
    policy = load_policy(spec_for(modules.save(modules.Listener(), tmp_path), TERMS, 2, takes_instruction=True))
    texts = np.array(["go", "stay"], dtype=object)
    observations = {"position": np.ones((2, 3)), "speed": np.ones((2, 1)), "instruction": texts}
    assert policy.act(np.arange(2), observations).tolist() == [[3, 3], [5, 5]]
    assert policy.start_batch(2, engine_device()) is None
