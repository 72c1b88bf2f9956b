"""Commands that run in the background, on small workspaces."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import psutil
from support import PROJECT, SCRIPTS, UNILLUSTRATED, copy_checkpoints, make_workspace, set_params, write_scenario


def small(folder, *checkpoints):
    root = make_workspace(folder).root
    copy_checkpoints(root, *checkpoints)
    write_scenario(root, "nominal")
    set_params(root, gate__probes__episodes=0, **UNILLUSTRATED)
    return root


def until(condition, most_s=300, every_s=0.2):
    deadline = time.monotonic() + most_s
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(every_s)
    return found


@contextmanager
def started(root, *arguments, **environment):
    """The command, with what it has `said`, and its `family`: all that it has started and is still alive."""
    mark = f"TEST_{uuid.uuid4().hex}"
    with (root.parent / "said").open("ab") as said:
        start = said.tell()
        process = subprocess.Popen(
            [SCRIPTS / "simgate", *map(str, arguments), "--json"],
            cwd=root,
            env=os.environ | environment | {mark: "1"},
            stdout=subprocess.PIPE,
            stderr=said,
            start_new_session=True,
        )
    process.said = lambda: (root.parent / "said").read_bytes()[start:].decode(errors="replace")
    process.family = lambda: [
        one for one in psutil.process_iter(["environ", "cmdline"]) if mark in (one.info["environ"] or ())
    ]
    process.is_running = lambda words: any(words in " ".join(one.info["cmdline"] or ()) for one in process.family())
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        process.stdout.close()
        print((root.parent / "said").read_text()[-3000:])


def field_files(folder):
    """The log and the reports of a fleet on which the checkpoint `fast` goes wrong."""
    script = "import demo, pathlib, sys; demo.canary_goes_wrong(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, small(folder, "fast")], cwd=PROJECT / "examples", check=True)
    return sorted(folder.glob("inbox/*.csv"))
