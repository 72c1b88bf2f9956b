"""A policy behind an openpi or GR00T server acts, and a failing server costs only its own episodes."""

import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from simgate.policies.base import PolicyError
from simgate.policies.servers import codecs
from tests.support import policy_servers as made
from tests.support.commands import command
from tests.support.policy_servers import Server
from tests.support.processes import started, until
from tests.support.served_policies import asked, policy_at
from tests.support.workspaces import write_files

KINDS = ["openpi", "groot", "groot-npy"]


@pytest.fixture(scope="module", params=KINDS)
def server(request, tmp_path_factory):
    trap = tmp_path_factory.mktemp("trap") / "sprung"
    with Server(request.param, TRAP=str(trap)) as running:
        yield running
    assert not trap.exists()


def test_each_episode_gets_its_own_actions(server):
    policy = policy_at(server, batch=1 if server.kind == "openpi" else 3)
    assert asked(policy, *range(8)) == [[value, 0] for value in range(8)]
    assert asked(policy, *range(10, 18)) == [[value, 1] for value in range(8)]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(1, 0), (1, 1), (1, 2), (1, 3), (5, 0), (5, 1)]),
        ({"run": 2}, [(1, 0), (1, 1), (3, 0), (3, 1), (5, 0), (5, 1)]),
        ({"run": 2, "delay_ticks": 1}, [(0, 0), (1, 0), (1, 1), (0, 0), (4, 0), (4, 1)]),
        ({"run": 2, "delay_ticks": 1, "kept": [0]}, [(0, 0), (1, 0), (1, 1), (1, 0), (4, 0), (4, 1)]),
        ({"run": 2, "delay_ticks": 2, "keeps_moving": True}, [(0, 0), (0, 0), (1, 2), (1, 3), (3, 2), (3, 3)]),
    ],
)
def test_chunks_and_their_delay_run_in_simulated_time(server, keys, expected):
    policy = policy_at(server, **keys)
    assert [tuple(asked(policy, tick)) for tick in range(1, 7)] == expected


@pytest.mark.parametrize(
    ("how", "says"),
    [
        (made.NONSENSE, "not the protocol's msgpack"),
        (made.HUGE, "not the protocol's msgpack"),
        (made.RAISES, "out of memory"),
        (made.PICKLES, "unpickled"),
        (made.MISSHAPEN, "shape"),
    ],
)
def test_nonsense_ends_one_episode_and_no_other(server, how, says):
    policy = policy_at(server, run=1)
    first, error, last = asked(policy, 1, how, 3)
    assert (first, last) == ([1, 0], [3, 0]) and says in error
    assert asked(policy, 4, 5, 6) == [[4, 0], [5, 0], [6, 0]]


def test_a_chunk_that_is_too_short_is_named(server):
    assert "has 4 actions, and the manifest needs 5" in asked(policy_at(server, run=5), 1)


def test_a_late_reply_is_never_taken_for_the_next_request(server):
    policy = policy_at(server, run=1, timeout_s=0.7, in_flight=1)
    assert "no answer within 0.7 s" in asked(policy, made.SLOW)
    assert [asked(policy, value) for value in (1, 2, 3)] == [[1, 0], [2, 0], [3, 0]]


@pytest.mark.parametrize("kind", KINDS[:2])
def test_replicas_share_the_work_and_one_that_is_killed_is_left_alone(kind):
    with Server(kind) as one, Server(kind) as other:
        policy = policy_at(one, other, run=1, timeout_s=0.5, in_flight=1)
        assert {action[0] for action in asked(policy, *[made.PORT] * 8)} == {one.port, other.port}
        assert isinstance(asked(policy, made.DIES), str)
        assert asked(policy, *range(8)) == [[value, 0] for value in range(8)]
        one.process.kill(), other.process.kill(), one.process.wait(), other.process.wait()
        assert all(isinstance(error, str) for error in asked(policy, *range(8)))
        assert "no server answers" in asked(policy, 1)


@given(
    arrays(st.sampled_from(["<f4", ">f8", "u1", "<i8", "?"]), array_shapes(min_dims=0, min_side=0)),
    st.sampled_from(list(codecs.LAYOUTS)),
)
def test_an_array_comes_back_as_it_went(array, layout):
    np.testing.assert_array_equal(codecs.unpack(codecs.pack({"a": array.T}, layout))["a"], array.T, strict=True)


@given(st.binary(max_size=40), st.integers(0, 170), st.sampled_from(list(codecs.LAYOUTS)))
def test_any_bytes_are_decoded_or_refused(noise, place, layout):
    whole = codecs.pack({"a": np.ones((2, 2))}, layout)
    try:
        found = codecs.unpack(whole[:place] + noise + whole[place + len(noise) :])
    except PolicyError as error:
        assert "server" in str(error)
    else:
        assert not isinstance(found, np.ndarray) or found.dtype != object


def served(root, **keys):
    manifest = {"task": "aisle-crossing", "kind": "openpi", "request": {"state": ["goal", "heading"]}, **keys}
    scenario = {"id": "short", "task": "aisle-crossing", "time_limit_s": 0.5}
    write_files(root, {"checkpoints/vla/manifest.yaml": manifest, "scenarios/short.yaml": scenario})


def test_simgate_serves_the_folder_stops_the_server_and_keeps_the_token_off_the_record(workspace):
    wrapper = (
        f"import os, runpy; open(os.environ['PIDS'], 'a').write(f'{{os.getpid()}} '); "
        f"runpy.run_path({made.__file__!r}, run_name='__main__')"
    )
    served(
        workspace.root,
        server={"command": [sys.executable, "-c", wrapper, "openpi", "{port}"], "replicas": 2, "token_env": "TOKEN"},
    )
    pids, secret = workspace.root / "pids", "s3cret-t0ken"
    answer = command(workspace.root, "rollout", "--episodes", 4, TOKEN=secret, PIDS=str(pids))
    assert (answer["errors"], answer["repeats"], len(pids.read_text().split())) == (0, "statistical", 2)
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
    assert "token [token]" in workspace.log("server-vla").read_text()
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_server_ends_when_simgate_is_killed(workspace):
    never_listens = [sys.executable, "-c", "import time; time.sleep(600)  # loads its model", "{port}"]
    served(workspace.root, server={"command": never_listens})
    with started(workspace.root, "rollout", "--episodes", 1) as run:
        until(lambda: run.is_running("loads its model") and run.is_running("kill -TERM 0"), most_s=120)
        run.kill()
        until(lambda: not run.is_running("loads its model"), most_s=30)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_token_comes_from_the_environment_and_is_not_repeated(kind, monkeypatch):
    with Server(kind, TOKEN="right") as server:
        with pytest.raises(PolicyError, match="OURS, which holds its token, is not set"):
            policy_at(server, token_env="OURS")
        monkeypatch.setenv("OURS", "wrong")
        assert "Unauthorized" in asked(policy_at(server, token_env="OURS"), 1)
        monkeypatch.setenv("OURS", "right")
        good, error = asked(policy_at(server, token_env="OURS"), 1, made.RAISES)
        assert good == [1, 0] and error.endswith("the token was [token]")


@pytest.mark.slow
def test_a_lost_server_gives_errors_and_doctor_says_which(workspace, simgate):
    served(workspace.root, server={"address": Server("openpi").address}, sha256="ab" * 32)
    answer = simgate("rollout", "--episodes", 3, "--workers", 1)
    assert (answer["errors"], answer["successes"]) == (3, 0) and "Connection refused" in str(answer["commonest_errors"])
    found = simgate("doctor")
    assert (found.status, found.check("checkpoint/vla")["status"], found.check("engine/mujoco")["status"]) == (
        2,
        "fail",
        "ok",
    )
    served(workspace.root, server={"command": f"{sys.executable} -c exit(3) {{port}}"})
    assert "its server ended with status 3" in str(simgate("rollout", "--episodes", 1)["commonest_errors"])


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"server": {"address": "ws://127.0.0.1:1"}}, "declare its hash"),
        ({"server": {"address": "tcp://127.0.0.1:1"}, "sha256": "ab" * 32}, "ws://HOST:PORT"),
        ({"server": {"address": "ws://me:hush@127.0.0.1:1"}, "sha256": "ab" * 32}, "secret on record"),
        ({"server": {"command": "serve {port}", "token_env": "hush"}}, "never the token itself"),
        ({"server": {"command": "serve {port}", "ray_resources": {"gpus": 1}}}, "write `CPU`, `GPU`"),
        ({"server": {"command": "serve"}}, "needs {port}"),
        ({"server": {"command": "serve {port}"}, "prompt": "go"}, "a place in `request`"),
    ],
)
def test_a_manifest_that_cannot_work_is_refused(workspace, simgate, keys, says):
    served(workspace.root, **keys)
    answer = simgate("checkpoints", "list")
    assert answer.status == 2 and says in answer["error"] and "hush" not in answer["error"]


def test_moving_a_server_leaves_the_checkpoint_the_same_and_a_new_prompt_does_not(workspace, simgate):
    def hashed(port, **keys):
        request = {"state": "goal", "text": "prompt"}
        served(
            workspace.root,
            server={"address": f"ws://127.0.0.1:{port}"},
            request=request,
            **{"sha256": "ab" * 32, "prompt": "go"} | keys,
        )
        return simgate("checkpoints", "list")["checkpoints"][0]["sha256"]

    assert hashed(1) == hashed(2) and len({hashed(1), hashed(1, prompt="stop"), hashed(1, sha256="cd" * 32)}) == 3
