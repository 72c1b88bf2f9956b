"""What several test modules build with."""

import functools
import json
import os
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import textwrap
import time
import urllib.request
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from simgate.engines.catalogue import open_envs
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.scenarios.draws import draw, draws
from simgate.scenarios.schema import Scenario
from simgate.tasks.registry import tasks_of
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import create_workspace

PROJECT = Path(__file__).parents[1]
EXAMPLE = PROJECT / "examples" / "ur3"
SCRIPTS = Path(sysconfig.get_path("scripts"))
TASK = "ur3-pick-place"
STAGES = [
    "prepare",
    "ingest",
    "identify",
    "scenarios",
    "rollout",
    "repeat",
    "correlate",
    "gate",
    "illustrate",
    "report",
]
UNILLUSTRATED = {"report__replays": 0, "report__curve_episodes": 0}


@dataclass
class Answer:
    status: int
    json: object
    err: str

    def __getitem__(self, key):
        assert key in self.json, self.err
        return self.json[key]

    def check(self, name):
        return next(check for check in self["checks"] if check["name"] == name)


def command(folder, *arguments, program=SCRIPTS / "simgate", **environment):
    """The installed command with --json, in a process of its own."""
    done = subprocess.run(
        [program, *map(str, arguments), "--json"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout, done.stderr
    return Answer(done.returncode, json.loads(done.stdout), done.stderr)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def prefect_api(url, path, body):
    request = urllib.request.Request(f"{url}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.loads(reply.read() or "null")


def wait_for(url, server, log):
    deadline = time.monotonic() + 180
    while True:
        try:
            return urllib.request.urlopen(url, timeout=5).close()
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)


@functools.cache
def _new_workspace(empty):
    folder = tempfile.TemporaryDirectory(prefix="simgate-tests-")
    create_workspace(Path(folder.name), empty)
    if empty:  # A test's few episodes take less time than a second worker takes to start.
        params = Path(folder.name) / "params.yaml"
        params.write_text(params.read_text().replace("  workers:  ", "  workers: 1"))
    return folder


def make_workspace(root, empty=True):
    """Return a copy of what `simgate init` makes, which is quicker than to start git and DVC again."""
    shutil.copytree(_new_workspace(empty).name, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sample"))
    return WorkspaceFolder(root)


def set_params(root, **changes):
    """`gate__trials__per_stratum=5` sets gate.trials.per_stratum."""
    yaml = YAML()
    params = yaml.load(root / "params.yaml")
    for path, value in changes.items():
        *sections, key = path.split("__")
        section = params
        for name in sections:
            section = section[name]
        section[key] = value
    yaml.dump(params, root / "params.yaml")


def copy_checkpoints(root, *names):
    for name in names:
        shutil.copytree(EXAMPLE / "checkpoints" / name, root / "checkpoints" / name)


def add_python_checkpoint(root, name, source, entry="act"):
    folder = root / "checkpoints" / name
    folder.mkdir()
    (folder / "policy.py").write_text(source)
    manifest = {"task": TASK, "kind": "python", "entry": f"policy.py:{entry}", "observations": ["part_pos", "tool_pos"]}
    (folder / "manifest.yaml").write_text(documents.dump(manifest))


def write_scenario(root, name, **keys):
    (root / "scenarios" / f"{name}.yaml").write_text(documents.dump({"id": name, "task": TASK, **keys}))


def write_files(root, files):
    """A value that is no text is written as YAML."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(content) if isinstance(content, str) else documents.dump(content))


def checkout():
    """The project's own folder is a workspace, which holds the UR3 example."""
    return WorkspaceFolder(PROJECT)


def batched_envs(size, structure=()):
    return open_envs(TaskSource(TASK), "mujoco", size, structure)


def example_policy(example, name):
    root = PROJECT / "examples" / example
    return load_policy(
        read_checkpoint(root / "checkpoints" / name, WorkspaceFolder(root)).policy_spec(WorkspaceFolder(root))
    )


def own_envs(name, size=4, faults=None, looks=False):
    """A task of the workspace that is the current folder, in this process."""
    task = tasks_of(WorkspaceFolder.find())[name]
    drawn = draws(scenario(faults, task=name), "test", 1)[0]
    return open_envs(task.source, "mujoco", size, structure_of(drawn, looks, task.spec.builds))


def trial_sheet(checkpoint, successes, failures=0, origin="real", first=1):
    day = (datetime.now(UTC) - timedelta(days=2)).date()
    outcomes = ["yes"] * successes + ["no"] * failures
    rows = (f"{number},{day},{checkpoint},{outcome},{origin}\n" for number, outcome in enumerate(outcomes, first))
    return "trial,date,checkpoint,success,origin\n" + "".join(rows)


def scenario(faults=None, name="test", task=TASK, **keys):
    """`task` is a spec, or the name of a task of the zoo or of the workspace that is the current folder."""
    spec = task if isinstance(task, TaskSpec) else specs()[task]
    return Scenario.of(spec, id=name, faults=faults or {}, **keys)


def specs():
    return tasks_of(WorkspaceFolder.around() or checkout()).specs


class Scripted:
    """A batched function as a policy."""

    stateful = False

    def __init__(self, function):
        self._function = function

    def reset(self, slot, seed):
        pass

    def act(self, slots, seen):
        return self._function(seen)


def play(envs, policy, faults=None, count=8, cell=None, detail="", same_seeds=False, **keys):
    """The outcomes of some episodes, in order. With `same_seeds` they start alike whatever the faults."""
    made = scenario(faults, task=envs.spec, **keys)
    drawn = [draw(made.fault_specs, seed, made.time_limit_s) for seed in range(count)]
    jobs = [
        QueuedEpisode(index, 0, one) for index, one in enumerate(drawn if same_seeds else draws(made, "test", count))
    ]
    results = run_episodes(envs, [Scripted(policy) if callable(policy) else policy], jobs, cell, detail)
    return [outcome for _, outcome in sorted(results, key=lambda result: result[0])]


def record(envs, policy, faults=None, seconds=1.0, **keys):
    """By signal, (ticks, episodes, ...), of episodes that start alike whatever the faults and run their whole time."""
    outcomes = play(envs, policy, faults, detail="all", same_seeds=True, time_limit_s=seconds, **keys)
    return {name: np.stack([outcome.trace[name] for outcome in outcomes], axis=1) for name in outcomes[0].trace}


def steady(*action):
    return lambda seen: np.tile(np.array(action, dtype=float), (len(next(iter(seen.values()))), 1))


class Scenes:
    """Environments of 8 slots for any structure. Isaac Lab can have only one open, so the last one is kept."""

    def __init__(self, engine):
        self._engine, self._envs = engine, None

    def __call__(self, faults=None, looks=False, task=TASK):
        structure = structure_of(draws(scenario(faults, task=task), "test", 1)[0], looks)
        if self._envs is None or (self._envs.spec.name, self._envs.spec.structure) != (task, structure):
            self.close()
            self._envs = open_envs(TaskSource(task), self._engine, 8, structure)
        return self._envs

    def close(self):
        envs, self._envs = self._envs, None
        if envs:
            envs.close()
