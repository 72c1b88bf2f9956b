"""Start commands and servers in the background, and wait for them."""

import json
import os
import socket
import subprocess
import time
import urllib.request
import uuid
from contextlib import contextmanager

import psutil

from tests.support.paths import SCRIPTS

_SERVER_START_S = 180


class BackgroundCommand(subprocess.Popen):
    """A simgate command with --json, whose standard error is appended to a log beside the workspace."""

    def __init__(self, root, arguments, environment):
        self.log = root.parent / "said"
        # Whatever the command starts inherits this variable, so even an orphan can be found.
        self._marker = f"TEST_{uuid.uuid4().hex}"
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            super().__init__(
                [SCRIPTS / "simgate", *map(str, arguments), "--json"],
                cwd=root,
                env=os.environ | environment | {self._marker: "1"},
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )

    def said(self):
        """Return what the command has written to its standard error so far."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def family(self):
        """Return the living processes among the command and all that it has started."""
        processes = psutil.process_iter(["environ", "cmdline"])
        return [process for process in processes if self._marker in (process.info["environ"] or ())]

    def is_running(self, words):
        """Return whether a process of the family has these words in its command line."""
        return any(words in " ".join(process.info["cmdline"] or ()) for process in self.family())


@contextmanager
def started(root, *arguments, **environment):
    """Start a `BackgroundCommand`. Afterwards, kill it and print the end of its log."""
    process = BackgroundCommand(root, arguments, environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        process.stdout.close()
        print(process.log.read_text()[-3000:])


def until(condition, most_s=300, every_s=0.2):
    """Call `condition` until it gives a true value, and return that. Fail after `most_s`."""
    deadline = time.monotonic() + most_s
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline
        time.sleep(every_s)


def free_port():
    """Return a port on loopback that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(url, server, log):
    """Wait until `url` answers. Fail with the text of `log` if the process `server` ends or takes too long."""
    deadline = time.monotonic() + _SERVER_START_S
    while True:
        try:
            urllib.request.urlopen(url, timeout=5).close()
            return
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)


def prefect_api(url, path, body):
    """Post JSON to a Prefect server, and return its reply."""
    request = urllib.request.Request(f"{url}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.loads(reply.read() or "null")
