"""A request has the slices that the manifest names, and the history and the envelope that the server asks for."""

import io
import pickle
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.policies.base import ServerLost, SomeFailed
from simgate.policies.servers.selections import parse_selection
from simgate.tasks.registry import tasks_of
from tests.support.served_policies import asked, policy_at
from tests.support.threaded_servers import RELEASES, groot_server, openpi_server, zmq_server
from tests.support.workspaces import write_files

MODALITIES = {
    "video": (["front"], [-15, 0]),
    "state": (["x", "rest"], [-2, -1, 0]),
    "action": (["arm", "hand"], [0, 1, 2, 3]),
    "language": (["annotation.task"], [0]),
}
REQUEST = {
    "video": {"front": "rgb"},
    "state": {"x": "state[0]", "rest": ["state[1:]", 0]},
    "language": {"annotation.task": "instruction"},
}


class Recorder:
    """A model that keeps its requests, and whose actions count the steps of a chunk."""

    def __init__(self):
        self.requests = []

    def __call__(self, observation):
        self.requests.append(observation)
        steps = np.tile(np.arange(4, dtype=np.float32)[:, None], (len(observation["state.x"]), 1, 1))
        return {"arm": steps, "hand": -steps}


def client(*addresses, **keys):
    return policy_at(*(SimpleNamespace(kind="groot", address=address) for address in addresses), **keys)


def show(policy, values_by_slot, image_shape=(4, 6, 3)):
    """Run one tick in which each slot's image is filled with its value, and its state counts up from that."""
    values = np.array(list(values_by_slot.values()))
    observations = {
        "rgb": np.stack([np.full(image_shape, value, np.uint8) for value in values]),
        "state": values[:, None] + np.array([0, 0.25, 0.5]),
        "instruction": np.array([f"job {slot}" for slot in values_by_slot], object),
    }
    actions = policy.act(np.array(list(values_by_slot)), observations)
    observations["rgb"][:] = 255  # An engine writes its next frames into the same array.
    return actions


@pytest.mark.parametrize("release", RELEASES)
def test_each_episode_has_its_own_history_which_begins_with_copies_of_its_first_observation(release):
    model = Recorder()
    with groot_server(release, MODALITIES, model) as address:
        policy = client(address, request=REQUEST, batch=2)
        for tick in range(21):
            if tick == 12:
                policy.reset(1, seed=0)
            actions = show(policy, {0: tick, 1: 100 + tick})
            assert actions.tolist() == [[tick % 4, -(tick % 4)]] * 2

    frames = [request["video.front"][:, :, 0, 0, 0].tolist() for request in model.requests]
    assert [first for first, _ in frames] == [[0, 0], [0, 4], [0, 8], [0, 12], [1, 16], [5, 20]]
    assert [second for _, second in frames] == [[100, 100], [100, 104], [100, 108], [112, 112], [112, 116], [112, 120]]
    last = model.requests[-1]
    assert (last["video.front"].dtype, last["video.front"].shape) == ("uint8", (2, 2, 4, 6, 3))
    assert (last["state.x"].dtype, last["state.x"][0].tolist()) == ("float32", [[18], [19], [20]])
    assert last["state.rest"][0, -1].tolist() == [20.25, 20.5, 0]
    assert last["annotation.task"] == ["job 0", "job 1"]


def test_a_long_episode_holds_only_the_frames_that_the_model_can_ask_for():
    def model(observation):
        return {"arm": np.zeros((1, 4, 1)), "hand": np.zeros((1, 4, 1))}

    with groot_server("N1.7", MODALITIES, model) as address:
        policy = client(address, request=REQUEST)
        tracemalloc.start()
        for tick in range(99):
            show(policy, {0: tick}, image_shape=(200, 200, 3))
        held_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert 16 <= held_bytes / (200 * 200 * 3) < 24


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"request": REQUEST | {"video": {"frnt": "rgb"}}}, "lacks front under `video` (it has frnt, which the model"),
        ({"request": REQUEST | {"state": {"x": "state"}}}, "`request` lacks rest under `state`"),
        ({"request": REQUEST | {"language": {}}}, "lacks annotation.task under `language`"),
        ({"reply": ["arm", "claw"]}, "`reply` has claw, and the model gives arm, hand"),
        ({"reply": []}, "gives arm, hand, so list"),
        ({"run": 3, "delay_ticks": 2, "keeps_moving": True}, "`chunk` needs 5 actions, and the model gives 4"),
    ],
)
def test_a_manifest_that_does_not_fit_the_model_is_told_why_before_any_request(release, keys, says):
    model = Recorder()
    with groot_server(release, MODALITIES, model) as address:
        policy = client(address, **{"request": REQUEST | {"language": {"annotation.task": "prompt"}}} | keys)
        with pytest.raises(SomeFailed) as failure:
            show(policy, {0: 1})
    assert says in str(failure.value.errors[0]) and isinstance(failure.value.errors[0], ServerLost)
    assert not model.requests


@pytest.mark.parametrize(
    ("video", "says"),
    [((["front"], [0, 1]), "from -256 to 0"), ((["front"], [-999, 0]), "-256"), (([3], [0]), "malformed")],
)
def test_a_history_that_cannot_be_given_is_refused(video, says):
    with groot_server("N1.6", {"video": video}, Recorder()) as address:
        assert says in asked(client(address), 1)


def test_a_replica_that_takes_another_history_is_left_out():
    usual, other = Recorder(), Recorder()
    with (
        groot_server("N1.7", MODALITIES, usual) as first,
        groot_server("N1.7", MODALITIES | {"video": (["front"], [-30, 0])}, other) as second,
    ):
        policy = client(first, second, request=REQUEST, run=1)
        for tick in range(4):
            show(policy, {0: tick})
    assert (len(usual.requests), len(other.requests)) == (4, 0)


def test_a_release_that_speaks_pickle_is_named_and_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").mkdir, ()

    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:  # This is the container that torch.save writes.
        archive.writestr("archive/data.pkl", pickle.dumps(Trap()))
    with zmq_server(lambda message: saved.getvalue()) as address:
        assert "speaks pickle, as GR00T N1 and the early N1.5 do" in asked(client(address), 1)
    assert not (tmp_path / "sprung").exists()


def test_openpi_takes_slices_constants_and_the_instruction_and_its_reply_can_be_sliced():
    requests = []

    def model(request):
        requests.append(request)
        return [[1, 2, 3, 4]]

    request = {"observation/state": ["state[-1]", "state[:1]", 0.5], "image": "rgb:chw", "prompt": "instruction"}
    with openpi_server(model) as address:
        policy = policy_at(SimpleNamespace(kind="openpi", address=address), request=request, reply=["actions[1:3]"])
        assert show(policy, {3: 7}).tolist() == [[2, 3]]
    [sent] = requests
    assert (sent["observation/state"].tolist(), sent["image"].shape, sent["prompt"]) == (
        [7.5, 7, 0.5],
        (3, 4, 6),
        "job 3",
    )


@given(st.integers(1, 6), st.none() | st.integers(-8, 8), st.none() | st.integers(-8, 8))
def test_a_slice_takes_what_python_would_or_does_not_fit(width, start, stop):
    values = np.arange(width)
    selection = parse_selection(f"a.b[{'' if start is None else start}:{'' if stop is None else stop}]")
    assert (selection.name, selection.take(values).tolist()) == ("a.b", list(range(width))[start:stop])
    if selection.fits(width):
        assert len(selection.take(values)) and all(-width <= bound <= width for bound in (start or 0, stop or 0))
    if start is not None:
        single = parse_selection(f"a[{start}]")
        assert single.fits(width) == (-width <= start < width)
        assert not single.fits(width) or single.take(values).tolist() == [values[start]]


def write_checkpoint(root, address, state):
    manifest = {
        "task": "aisle-crossing",
        "kind": "groot",
        "sha256": "ab" * 32,
        "server": {"address": address},
        "request": {"video": {}, "state": state, "language": {"task": "instruction"}},
        "chunk": {"run": 1},
    }
    write_files(root, {"checkpoints/vla/manifest.yaml": manifest})


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("goal[1:5]", "goal[1:5] is empty or out of range, since goal has 2 values"),
        ("goal[1:1]", "is empty or out of range"),
        ("goal[0:2:1]", "the task has no 'goal[0:2:1]'"),
        (["goal", None], "takes an observation, a slice of one"),
    ],
)
def test_a_slice_that_the_task_cannot_give_is_refused(workspace, simgate, source, says):
    write_checkpoint(workspace.root, "tcp://127.0.0.1:1", {"x": source})
    write_files(workspace.root, {"scenarios/short.yaml": {"id": "short", "task": "aisle-crossing"}})
    answer = simgate("rollout", "--episodes", 1)
    assert answer.status == 2 and says in answer["error"]


def test_the_history_is_of_what_the_policy_saw_through_the_faults(workspace, simgate):
    states = []
    texts = set()

    def model(observation):
        states.append(observation["state.x"][0, :, 0])
        texts.update(observation["task"])
        return {"drive": np.zeros((1, 1, 2))}

    noise = {"sensor_noise": {"target": "goal", "std": 0.1}}
    scenario = {"id": "noisy", "task": "aisle-crossing", "time_limit_s": 0.5, "faults": noise}
    write_files(workspace.root, {"scenarios/noisy.yaml": scenario})
    with groot_server("N1.7", {"state": (["x"], [-2, 0])}, model) as address:
        write_checkpoint(workspace.root, address, {"x": "goal[0]"})
        assert simgate("rollout", "--episodes", 1)["errors"] == 0

    assert texts <= set(tasks_of(workspace)["aisle-crossing"].spec.wordings)
    # The goal stands still, so only the noise tells one tick from another. The fingerprint's requests are within 1.
    earlier, latest = np.transpose([state for state in states if abs(state[1]) > 1])
    assert len(set(latest)) == len(latest) >= 5
    assert earlier.tolist() == [latest[0], latest[0], *latest[:-2]]
