"""Rollouts run on two real Ray nodes, which can reach neither the network nor the workspace."""

import fcntl
import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil
import pytest

from simgate.rollout.store import EpisodeStore
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.paths import EXAMPLE
from tests.support.pole_team import TASK, policy_files
from tests.support.processes import free_port, started, until
from tests.support.walk_task import gym_task
from tests.support.wheels import write_wheel
from tests.support.workspaces import add_python_checkpoint, make_workspace, set_params, small, trial_sheet, write_files

pytestmark = pytest.mark.cluster

GPU_NODE = "127.0.0.2"


@contextmanager
def only_loopback():
    """A network namespace for this thread and what it starts, where that is allowed."""
    with Path("/proc/thread-self/ns/net").open() as home:
        try:
            os.unshare(os.CLONE_NEWNET)
        except (PermissionError, AttributeError):
            yield
            return
        try:
            with socket.socket() as control:
                set_flags, up = 0x8914, 0x1
                fcntl.ioctl(control, set_flags, struct.pack("16sh14x", b"lo", up))
            yield
        finally:
            os.setns(home.fileno(), os.CLONE_NEWNET)


HOST = """
import json, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for line in sys.stdin:
    node = cluster.add_node(num_cpus=1, object_store_memory=200_000_000, include_dashboard=False, **json.loads(line))
    print("node", cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
"""


class Nodes:
    """A process that starts them, and for which the folder `hidden` is empty where that is allowed."""

    def __init__(self, hidden, scratch):
        self.hidden = hidden
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
        hide *= not subprocess.run([*hide, "true"], capture_output=True, check=False).returncode
        self._mark, pipes = f"TEST_{secrets.token_hex(8)}", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"TMPDIR": str(scratch), "RAY_TMPDIR": str(scratch), self._mark: "1"}
        environment["PYTHONPATH"] = str(scratch)
        self._host = subprocess.Popen([*hide, sys.executable, "-c", HOST], cwd="/", env=environment, text=True, **pipes)

    def add(self, **keys):
        """Returns its raylet. The first is the head."""
        print(json.dumps(keys), file=self._host.stdin, flush=True)
        _, self.address, pid = next(line for line in self._host.stdout if line.startswith("node ")).split()
        return psutil.Process(int(pid))

    @cached_property
    def gpu_node(self):
        """The raylet of a node that claims a GPU, and has an address of its own. It is added at the first use."""
        return self.add(num_gpus=1, node_ip_address=GPU_NODE)

    def processes(self, words):
        """Return the processes on any node that have these words in their command line."""
        processes = psutil.process_iter(["environ", "cmdline"])
        ours = [process for process in processes if self._mark in (process.info["environ"] or ())]
        return [process for process in ours if words in " ".join(process.info["cmdline"] or ())]

    def close(self):
        kill(one for one in psutil.process_iter(["environ"]) if self._mark in (one.info["environ"] or ()))
        self._host.wait()


def kill(processes):
    for process in list(processes):
        with suppress(psutil.Error):
            process.kill()


def has_worker(node):
    """A process that has ended and is not yet reaped has no command line."""
    with suppress(psutil.Error):
        commands = [process.as_dict(["cmdline"])["cmdline"] or () for process in node.children(recursive=True)]
        return any("simgate.workers.worker" in words for words in commands)
    return False


@contextmanager
def offline_nodes(hidden):
    """Ray probes the clouds' metadata addresses and reports its use, unless it is set so."""
    scratch = Path(tempfile.mkdtemp(prefix="ray-"))  # The paths of its sockets must be short.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    with only_loopback(), pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in {
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            "HOME": str(scratch),
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
        }.items():
            monkeypatch.setenv(name, value)
        made = Nodes(hidden, scratch)
        try:
            yield made
        finally:
            made.close()
            shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture
def nodes(tmp_path):
    """A cluster of the test's own, with no node yet."""
    with offline_nodes(tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A cluster with a head node, for the tests at the end of this file, whose workspaces go in its `hidden`."""
    with offline_nodes(tmp_path_factory.mktemp("hidden")) as made:
        made.add()
        yield made


@pytest.mark.exhaustive
def test_a_run_that_loses_a_node_ends_in_the_local_digest(tmp_path, nodes):
    root, port = small(tmp_path / "cell", "robust"), free_port()
    head, other = nodes.add(ray_client_server_port=port), nodes.add()
    shutil.copy(EXAMPLE / "scenarios" / "bad-day.yaml", root / "scenarios")
    (root / "inbox" / "trials.csv").write_text(trial_sheet("robust", 60))
    set_params(root, suite__episodes=400, suite__stop_early=False, rollout__batch=16, rollout__workers=2)
    local = command(root, "rollout", "--no-cache")
    shutil.rmtree(WorkspaceFolder(root).trajectories)
    set_params(root, rollout__ray=f"ray://127.0.0.1:{port}")

    def finished():
        store = WorkspaceFolder(root).episodes
        return len(EpisodeStore(store).load(folder.name for folder in store.glob("*/")))

    with started(root, "run") as run:
        until(lambda: run.poll() is not None or (finished() > 30 and has_worker(other)))
        assert run.poll() is None and finished() < 700 and not run.is_running("workers.worker")
        kill([*other.children(recursive=True), other])
        answer = json.loads(run.communicate(timeout=300)[0])
    assert (answer["verdict"], answer["digest"]) == ("ship", local["digest"])
    said = (tmp_path / "said").read_text()
    assert "A worker was lost" in said and "800 episodes run" in said
    assert list(WorkspaceFolder(root).trajectories.glob("*/*.npy")) and not has_worker(head)


@pytest.mark.exhaustive
def test_a_node_builds_a_tasks_requirements_in_the_runners_versions(tmp_path, monkeypatch):
    root = make_workspace(tmp_path / "team").root
    write_wheel(root / "tasks" / "wheels", "gains", "1.0")
    wheel = write_wheel(root / "tasks", "limits", "2.0")
    task = TASK | {"import": "needs", "requirements": ["-f wheels", "gains", wheel.name, "-e ../arm"]}
    write_files(root, {"arm/pyproject.toml": '[project]\nname = "arm"\nversion = "3"\n', "arm/arm.py": "JOINTS = 6\n"})
    needs = "import arm, gains, limits\nassert (gains.VERSION, limits.VERSION) == ('1.0', '2.0')\n"
    write_files(root, {"tasks/pole.yaml": task, "tasks/needs.py": needs, **policy_files("balance")})
    write_files(root, {"scenarios/plain.yaml": {"id": "plain", "task": "pole"}})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    flags = "rollout", "--episodes", 4, "--no-cache"
    here = command(root, *flags, SIMGATE_ENVIRONMENTS=str(root / ".simgate" / "built"))

    write_wheel(root / "tasks" / "wheels", "gains", "1.1")  # This release comes after the runner has installed.
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("SIMGATE_ENVIRONMENTS", str(tmp_path / "on-nodes"))
    with offline_nodes(root) as nodes:
        nodes.add()
        there = command(root, *flags, SIMGATE_ENVIRONMENTS=str(root / ".simgate" / "built"), SIMGATE_RAY=nodes.address)
    assert (there["successes"], there["digest"]) == (4, here["digest"])
    assert there.err.count("Installing the task's requirements on the node") == 1


def test_a_teams_files_travel_and_what_cannot_run_there_says_why(shared):
    root = small(shared.hidden / "cell", "robust")
    gym_task(WorkspaceFolder(root))
    wrapper = f'#!/bin/sh\nWRAPPED=yes exec {sys.executable} "$@"\n'
    write_files(root, {"bin/python": wrapper})
    (root / "bin" / "python").chmod(0o755)
    set_params(root, rollout__ray=shared.address, rollout__retries=0, rollout__python="bin/python")
    flags = "rollout", "--checkpoint", "p", "--episodes", 6, "--no-cache"
    there, here = command(root, *flags), command(root, *flags, SIMGATE_RAY="none")
    assert (there["successes"], there["digest"]) == (6, here["digest"])

    (Path.home() / "our_walk.py").write_text((root / "our_walk.py").read_text().replace("0.95", "9.5"))
    assert "its own copy of our_walk, which differs" in command(root, *flags)["error"]

    dies = "import os\ndef act(seen):\n    print(os.environ['WRAPPED'], __file__, flush=True)\n    os.abort()\n"
    add_python_checkpoint(root, "dies", dies)
    answer = command(root, "rollout", "--checkpoint", "dies", "--episodes", 1)
    assert "Aborted" in next(iter(answer["commonest_errors"]))
    assert f"yes {Path.home()}/simgate-node-" in WorkspaceFolder(root).log("rollout").read_text()

    assert not list(Path.home().glob("simgate-node-*"))
    flags = "rollout", "--checkpoint", "robust", "--episodes", 1
    set_params(root, rollout__stall_s=3)
    assert "needs a GPU" in command(root, *flags, "--engine", "isaaclab")["error"]
    set_params(root, rollout__stall_s=300)
    assert shared.gpu_node.is_running()
    assert "of the Ray cluster: The engine isaaclab needs" in command(root, *flags, "--engine", "isaaclab")["error"]
    assert "cannot be joined" in command(root, *flags, SIMGATE_RAY=f"127.0.0.1:{free_port()}")["error"]


SERVER = """
import os, sys, time
from pathlib import Path
import msgpack, numpy as np
from websockets.sync.server import serve

host, port, gate = sys.argv[1:]
print("serving on", host, "with the GPU", os.environ.get("CUDA_VISIBLE_DEVICES"), "from", Path.cwd(), flush=True)

def talk(socket):
    socket.send(msgpack.packb({}))
    for frame in socket:
        goal = np.frombuffer(msgpack.unpackb(frame)["goal"][b"data"], "f4")
        if abs(goal).max() > 1 and Path(gate).exists():  # An episode has begun, and the test wants it to wait.
            Path(gate).write_text("reached")
            time.sleep(600)
        socket.send(msgpack.packb({"actions": [np.tanh(goal).tolist()] * 10}))

with serve(talk, host, int(port)) as server:
    server.serve_forever()
"""


def served_workspace(nodes, name, host="{host}", **server):
    """Return a workspace whose checkpoint is served on the node with the GPU, and a file that makes episodes wait."""
    root = make_workspace(nodes.hidden / name).root
    gate = Path.home() / f"{name}.gate"
    server = {"command": f"{{python}} serve.py {host} {{port}} {gate}", "ray_resources": {"GPU": 0.5}} | server
    manifest = {"task": "aisle-crossing", "kind": "openpi", "observations": ["goal"], "server": server}
    write_files(root, {"checkpoints/vla/manifest.yaml": manifest, "checkpoints/vla/serve.py": SERVER})
    write_files(root, {"scenarios/short.yaml": {"id": "short", "task": "aisle-crossing", "time_limit_s": 0.5}})
    set_params(root, rollout__ray=nodes.address, rollout__workers=1)
    assert nodes.gpu_node.is_running()
    return root, gate


def test_a_server_runs_on_the_node_with_its_gpu_and_is_started_again_when_its_actor_is_lost(shared):
    root, gate = served_workspace(shared, "served", replicas=2)
    gate.touch()
    with started(root, "rollout", "--episodes", 3) as run:
        until(lambda: run.poll() is not None or gate.read_text())
        servers = shared.processes("serve.py")
        assert len(servers) == 2
        gate.unlink()
        kill([server.parent() for server in servers])
        answer = json.loads(run.communicate(timeout=300)[0])
    assert (answer["episodes"], answer["errors"]) == (3, 0)
    assert not shared.processes("serve.py") and not list(Path.home().glob("simgate-node-*"))
    log = WorkspaceFolder(root).log("server-vla").read_text()
    for replica in range(2):
        assert f"[{replica} on {socket.gethostname()}] serving on {GPU_NODE} with the GPU 0 from {Path.home()}" in log


@pytest.mark.exhaustive
def test_a_killed_run_leaves_no_server_on_the_nodes(nodes):
    port = free_port()
    nodes.add(ray_client_server_port=port)
    root, gate = served_workspace(nodes, "killed")
    set_params(root, rollout__ray=f"ray://127.0.0.1:{port}")
    assert command(root, "rollout", "--episodes", 1)["errors"] == 0 and not nodes.processes("serve.py")
    assert "serving on" in WorkspaceFolder(root).log("server-vla").read_text()

    gate.touch()
    with started(root, "rollout", "--episodes", 2) as run:
        until(lambda: run.poll() is not None or gate.read_text())
        assert nodes.processes("serve.py")
    until(lambda: not nodes.processes("serve.py"), most_s=120)  # Ray waits 30 s for a client to come back.


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "keys", "says"),
    [
        ("hidden", {"host": "127.0.0.1"}, "listens only on 127.0.0.1, which the other nodes cannot reach"),
        ("greedy", {"ray_resources": {"GPU": 2}, "start_timeout_s": 1}, "needs 2 GPU, and the Ray cluster had that"),
        ("broken", {"command": "false {port}"}, "its server ended with status 1"),
    ],
)
def test_a_server_that_cannot_run_on_a_node_gives_errors_that_say_why(shared, name, keys, says):
    root, _ = served_workspace(shared, name, **keys)
    answer = command(root, "rollout", "--episodes", 2)
    assert answer["errors"] == 2 and says in str(answer["commonest_errors"])
    assert not shared.processes("serve.py")
