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
from pathlib import Path

import psutil
import pytest

from simgate.rollout.store import EpisodeStore
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.paths import EXAMPLE
from tests.support.processes import free_port, started, until
from tests.support.walk_task import gym_task
from tests.support.workspaces import add_python_checkpoint, set_params, small, trial_sheet

pytestmark = pytest.mark.cluster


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


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """Ray probes the clouds' metadata addresses and reports its use, unless it is set so."""
    scratch = Path(tempfile.mkdtemp(prefix="ray-"))  # The paths of its sockets must be short.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    with only_loopback():
        for name, value in {
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            "HOME": str(scratch),
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
        }.items():
            monkeypatch.setenv(name, value)
        made = Nodes(tmp_path, scratch)
        try:
            yield made
        finally:
            made.close()
            shutil.rmtree(scratch, ignore_errors=True)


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


def test_a_teams_files_travel_and_what_cannot_run_there_says_why(tmp_path, nodes):
    root = small(tmp_path / "cell", "robust")
    gym_task(WorkspaceFolder(root))
    nodes.add()
    set_params(root, rollout__ray=nodes.address, rollout__retries=0)
    flags = "rollout", "--checkpoint", "p", "--episodes", 6, "--no-cache"
    there, here = command(root, *flags), command(root, *flags, SIMGATE_RAY="none")
    assert (there["successes"], there["digest"]) == (6, here["digest"])

    (Path.home() / "our_walk.py").write_text((root / "our_walk.py").read_text().replace("0.95", "9.5"))
    assert "its own copy of our_walk, which differs" in command(root, *flags)["error"]

    add_python_checkpoint(root, "dies", "import os\ndef act(seen):\n    print(__file__, flush=True)\n    os.abort()\n")
    answer = command(root, "rollout", "--checkpoint", "dies", "--episodes", 1)
    assert "Aborted" in next(iter(answer["commonest_errors"]))
    assert "simgate-node-" in WorkspaceFolder(root).log("rollout").read_text()

    assert not list(Path.home().glob("simgate-node-*"))
    flags = "rollout", "--checkpoint", "robust", "--episodes", 1
    set_params(root, rollout__stall_s=3)
    assert "needs a GPU" in command(root, *flags, "--engine", "isaaclab")["error"]
    set_params(root, rollout__stall_s=300)
    nodes.add(num_gpus=1)
    assert "of the Ray cluster: The engine isaaclab needs" in command(root, *flags, "--engine", "isaaclab")["error"]
    assert "cannot be joined" in command(root, *flags, SIMGATE_RAY=f"127.0.0.1:{free_port()}")["error"]
