"""On the host, the episodes of a stateful TorchScript module share its weights and nothing else."""

import numpy as np
import pytest
from exported_policies import spec_for

from simgate.errors import InputError
from simgate.policies.base import PolicyError
from simgate.policies.kinds import load_policy
from tests.support.workspaces import TASK

pytestmark = pytest.mark.isaac
GO2_CHECKPOINTS = ["go2_cts_max2_100k.pt", "go2_moe_cts_124k.pt", "go2_moe_cts_8experts_2cmd_100k.pt"]


@pytest.fixture
def modules():
    from tests.support import torch_modules

    return torch_modules


def actions_alone(path, vectors):
    """Return the actions of one episode, from a module that is loaded for it alone."""
    import torch

    module = torch.jit.load(path)
    with torch.no_grad(), torch.jit.optimized_execution(False):
        answers = [module(torch.tensor(vector[None], dtype=torch.float32)) for vector in vectors]
    return [(answer[0] if isinstance(answer, tuple) else answer)[0].tolist() for answer in answers]


def assert_each_episode_acts_as_it_does_alone(path, width, action_width):
    """Run four episodes in three slots, each from another tick. The first has an extreme value."""
    policy = load_policy(spec_for(path, {"all": width}, action_width))
    vectors = np.random.default_rng(0).normal(size=(4, 8, width))
    vectors[0, 3, 0] = 100.0
    slots = np.array([2, 0, 1, 2])
    starts = np.array([0, 1, 5, 8])
    actions = [[] for _ in slots]
    for tick in range(16):
        for slot in slots[starts == tick].tolist():
            policy.reset(slot, tick)
        running = np.flatnonzero((starts <= tick) & (tick < starts + 8))
        answers = policy.act(slots[running], {"all": vectors[running, tick - starts[running]]})
        for episode, action in zip(running, answers, strict=True):
            actions[episode].append(action.tolist())
    assert actions == [actions_alone(path, episode) for episode in vectors]
    return policy


def weight_addresses(policy):
    """Return the addresses of each slot's parameters."""
    return [[tensor.data_ptr() for tensor in module.parameters()] for module in policy._modules_by_slot.values()]


@pytest.mark.parametrize(
    "name", ["HistoryInBuffer", "HistoryInList", "RingBuffer", "KeepsItsInput", "Recurrent", "RarelyWritesABuffer"]
)
def test_episodes_share_the_weights_and_keep_their_own_state(tmp_path, modules, name):
    path = modules.save(modules.Wrapper(getattr(modules, name)()), tmp_path)
    first, *others = weight_addresses(assert_each_episode_acts_as_it_does_alone(path, 4, 2))
    assert others == [first, first]


@pytest.mark.parametrize("name", GO2_CHECKPOINTS)
def test_the_go2_checkpoints_share_their_weights(public_data, name):
    policy = assert_each_episode_acts_as_it_does_alone(public_data / "policies/go2" / name, 45, 12)
    first, *others = weight_addresses(policy)
    assert others == [first, first]


def test_a_parameter_that_the_module_writes_is_each_episodes_own(tmp_path, modules):
    assert_each_episode_acts_as_it_does_alone(modules.save(modules.AdaptsItsBias(), tmp_path), 4, 2)


def test_a_write_to_a_shared_parameter_that_no_trial_showed_is_refused(tmp_path, modules):
    with pytest.raises(PolicyError, match="wrote to one of its parameters"):
        assert_each_episode_acts_as_it_does_alone(modules.save(modules.RarelyAdaptsItsBias(), tmp_path), 4, 2)


@pytest.mark.parametrize("name", GO2_CHECKPOINTS)
def test_a_wrong_width_is_named_with_the_right_one(public_data, name):
    with pytest.raises(InputError, match="on 48 values: it takes 45 values"):
        load_policy(spec_for(public_data / "policies/go2" / name, {"all": 48}, 12))


def test_adding_refuses_a_model_of_another_width(workspace, simgate, tmp_path, modules):
    path = modules.save(modules.HistoryInBuffer(), tmp_path)
    refused = simgate("checkpoints", "add", path, "--task", TASK, "--observations", "part_pos")
    assert "on 3 values: it takes 4 values" in refused["error"]
    assert not (workspace.checkpoints / "policy").exists()
