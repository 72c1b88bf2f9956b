"""Run a page of the manual as a reader would.

A block whose first line is a comment that names a file is saved as that file. An `sh` block is run, and each command
must exit 0, or as its comment says.
"""

import json
import os
import re
import shlex
import subprocess

from tests.support.paths import PROJECT, SCRIPTS

_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
_FILE_NAME = re.compile(r"# (\S+\.\w+)\n|<!-- (\S+) -->\n")
_COMMAND = re.compile(r"(.*?)(?: +# (?:exits (\d+))?.*)?")


def files_of(page):
    """Return the text of each file that the page shows, by its path."""
    return {_file_name(body): body for _, body in _blocks(page) if _file_name(body)}


def follow(page, home, folder=PROJECT, **environment):
    """Follow the page from `folder`, with `home` for `~`. Return all that the commands printed, on one line."""
    script = _script(page, home)
    path = os.pathsep.join([str(SCRIPTS), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=folder,
        env=os.environ | {"PATH": path, "COLUMNS": "120"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and len(script) > 6, done.stdout[-3000:]
    return " ".join(done.stdout.split())


def decision_in(root):
    """Return the verdict of a workspace's last run, and the status of each check."""
    decision = json.loads((root / "results" / "decision.json").read_text())
    return decision["verdict"], {check["name"]: check["status"] for check in decision["checks"]}


def _blocks(page):
    return _BLOCK.findall((PROJECT / "docs" / page).read_text())


def _file_name(body):
    match = _FILE_NAME.match(body)
    return (match[1] or match[2]) if match else None


def _script(page, home):
    """Return the lines of a shell script that saves the page's files and runs its commands."""
    script = ["set -e"]
    for language, body in _blocks(page):
        name = _file_name(body)
        if name:
            path = shlex.quote(name)
            script += [f"mkdir -p $(dirname {path})", f"cat > {path} <<'END'\n{body}END"]
        if language != "sh":
            continue
        for line in body.replace("\\\n", "").replace("~/", f"{home}/").splitlines():
            command, expected = _COMMAND.fullmatch(line).groups("0")
            script += [f"echo {shlex.quote(command)}", f"status=0; {command} || status=$?", f"[ $status = {expected} ]"]
    return script
