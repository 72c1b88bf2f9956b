"""Run simgate, git and DVC as commands, and read their answers."""

import json
import os
import subprocess
from dataclasses import dataclass

from tests.support.paths import SCRIPTS


@dataclass
class Answer:
    """The exit status, JSON output and standard error of a simgate command. Indexing it reads the JSON."""

    status: int
    json: object
    err: str

    def __getitem__(self, key):
        assert key in self.json, self.err
        return self.json[key]

    def check(self, name):
        """Return the decision's check of that name."""
        return next(check for check in self["checks"] if check["name"] == name)


def command(folder, *arguments, program=SCRIPTS / "simgate", **environment):
    """Run the installed command with --json, in a process of its own."""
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


def column(rows, key):
    """Return one key of each row of an answer."""
    return [row[key] for row in rows]


def git(root, *arguments):
    """Run git as a test user, and return what it printed."""
    user = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *user, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def commit(root):
    """Commit everything in the workspace."""
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "-m", "Test")


def dvc(root, *arguments):
    """Run DVC, and return what it printed."""
    done = subprocess.run([SCRIPTS / "dvc", *arguments], cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
