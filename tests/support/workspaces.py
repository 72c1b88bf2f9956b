"""Make workspaces, and write the files that a team would put in them."""

import functools
import shutil
import subprocess
import sys
import tempfile
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ruamel.yaml import YAML

from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import create_workspace
from tests.support.paths import EXAMPLE, PROJECT

TASK = "ur3-pick-place"
UNILLUSTRATED = {"report__replays": 0, "report__curve_episodes": 0}
"""Changes for `set_params` that spare a run the report's replays and curves."""


def checkout():
    """Return the project's own folder, which is a workspace that contains the UR3 example."""
    return WorkspaceFolder(PROJECT)


def make_workspace(root, empty=True):
    """Return a copy of what `simgate init` makes, which is quicker than to start git and DVC again."""
    shutil.copytree(_new_workspace(empty).name, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sample"))
    return WorkspaceFolder(root)


@functools.cache
def _new_workspace(empty):
    folder = tempfile.TemporaryDirectory(prefix="simgate-tests-")
    create_workspace(Path(folder.name), empty)
    if empty:  # A test's few episodes take less time than a second worker takes to start.
        params = Path(folder.name) / "params.yaml"
        params.write_text(params.read_text().replace("  workers:  ", "  workers: 1"))
    return folder


def small(folder, *checkpoints):
    """Make a workspace that is quick to gate, with one scenario and these example checkpoints. Return its root."""
    root = make_workspace(folder).root
    copy_checkpoints(root, *checkpoints)
    write_scenario(root, "nominal")
    set_params(root, gate__probes__episodes=0, **UNILLUSTRATED)
    return root


def set_params(root, **changes):
    """Edit params.yaml. For example, `gate__trials__per_stratum=5` sets gate.trials.per_stratum."""
    yaml = YAML()
    params = yaml.load(root / "params.yaml")
    for path, value in changes.items():
        *sections, key = path.split("__")
        section = params
        for name in sections:
            section = section[name]
        section[key] = value
    yaml.dump(params, root / "params.yaml")


def write_files(root, files):
    """Write each file by its path. Text is dedented, and any other content is written as YAML."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content) if isinstance(content, str) else documents.dump(content))


def write_scenario(root, name, **keys):
    """Write a scenario, which is of the pick and place unless `keys` name another task."""
    (root / "scenarios" / f"{name}.yaml").write_text(documents.dump({"id": name, "task": TASK, **keys}))


def copy_checkpoints(root, *names):
    """Copy checkpoints of the UR3 example into the workspace."""
    for name in names:
        shutil.copytree(EXAMPLE / "checkpoints" / name, root / "checkpoints" / name)


def add_python_checkpoint(root, name, source, entry="act"):
    """Add a checkpoint for the pick and place, whose policy is the Python code `source`."""
    folder = root / "checkpoints" / name
    folder.mkdir()
    (folder / "policy.py").write_text(source)
    manifest = {"task": TASK, "kind": "python", "entry": f"policy.py:{entry}", "observations": ["part_pos", "tool_pos"]}
    (folder / "manifest.yaml").write_text(documents.dump(manifest))


def trial_sheet(checkpoint, successes, failures=0, origin="real", first=1):
    """Return a CSV sheet of trials from two days ago, numbered from `first`."""
    day = (datetime.now(UTC) - timedelta(days=2)).date()
    outcomes = ["yes"] * successes + ["no"] * failures
    rows = (f"{number},{day},{checkpoint},{outcome},{origin}\n" for number, outcome in enumerate(outcomes, first))
    return "trial,date,checkpoint,success,origin\n" + "".join(rows)


def field_files(folder):
    """Write the log and the reports of a fleet on which the checkpoint `fast` goes wrong, and return their paths."""
    script = "import demo, pathlib, sys; demo.write_canary_incident(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, small(folder, "fast")], cwd=PROJECT / "examples", check=True)
    return sorted(folder.glob("inbox/*.csv"))


def flip_a_byte(path):
    """Damage the middle of a file, even a read-only one."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.chmod(0o644)
    path.write_bytes(data)
