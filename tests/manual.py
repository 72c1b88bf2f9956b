"""Run a page of the manual as a reader would.

A block whose first line is a comment that names a file is saved as that file. An `sh` block is run, and each command
must exit 0, or as its comment says.
"""

import json
import os
import re
import shlex
import subprocess

from support import PROJECT, SCRIPTS

_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
_FILE_NAME = re.compile(r"# (\S+\.\w+)\n|<!-- (\S+) -->\n")


def files_of(page):
    """Return the text of each file that the page shows, by its path."""
    blocks = (body for _, body in _BLOCK.findall((PROJECT / "docs" / page).read_text()))
    return {name[1] or name[2]: body for body in blocks if (name := _FILE_NAME.match(body))}


def follow(page, home, folder=PROJECT, **environment):
    """Returns all that the commands printed. `~` is `home`."""
    script = ["set -e"]
    for language, body in _BLOCK.findall((PROJECT / "docs" / page).read_text()):
        if name := _FILE_NAME.match(body):
            path = shlex.quote(name[1] or name[2])
            script += [f"mkdir -p $(dirname {path})", f"cat > {path} <<'END'\n{body}END"]
        for line in body.replace("\\\n", "").replace("~/", f"{home}/").splitlines() if language == "sh" else ():
            command, expected = re.fullmatch(r"(.*?)(?: +# (?:exits (\d+))?.*)?", line).groups("0")
            script += [f"echo {shlex.quote(command)}", f"status=0; {command} || status=$?", f"[ $status = {expected} ]"]
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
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
    found = json.loads((root / "results" / "decision.json").read_text())
    return found["verdict"], {check["name"]: check["status"] for check in found["checks"]}
