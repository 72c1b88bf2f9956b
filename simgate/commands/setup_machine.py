"""`simgate doctor`'s checks of this machine: git, the engines and rendering."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from simgate.commands.setup_checks import SetupCheck, Status, run_check
from simgate.engines.catalogue import ENGINES, Engine
from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.text import short_list

_ISAAC_CAVEAT = (
    "simgate has been run with the Newton back end on a CPU, and not with a GPU, PhysX, RTX cameras or Isaac Sim. "
    "`simgate doctor --engine isaaclab` checks its physics, its repeatability and its speed on this machine."
)


def check_git() -> tuple[Status, str]:
    """Check that git is installed, and give its version and Python's."""
    if not shutil.which("git"):
        raise InputError("git is not installed, and a workspace is a git repository. Install it.")
    git = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False)
    python_version = sys.version.split()[0]
    return "ok", f"{git.stdout.strip()}, with Python {python_version}."


def check_simulators(python: str | None, log: Path) -> Iterator[SetupCheck]:
    """Try each engine and rendering in the workers' interpreter. A failure only warns, since they may not be needed."""
    for engine in ENGINES.values():
        yield run_check(f"engine/{engine.name}", partial(_check_engine, engine, python, log), status_on_error="warn")
    yield run_check("rendering", partial(_check_rendering, python, log), status_on_error="warn")


def _check_engine(engine: Engine, python: str | None, log: Path) -> tuple[Status, str]:
    installed = interpreter.ask(python, "simgate.engines.catalogue", (engine.name, False), log)
    package = engine.packages[0]
    version = installed["versions"][package]
    detail = f"{package} {version}, on {installed['device']}."
    is_tested = version.startswith(engine.tested_versions)
    if not is_tested:
        tested_versions = [prefix.rstrip(".") for prefix in engine.tested_versions]
        detail += f" That version has not been tested. Tested versions: {short_list(tested_versions)}."

    if engine.name == "isaaclab":
        isaac_sim_version = installed["versions"].get("isaacsim")
        if isaac_sim_version:
            detail += f" Isaac Sim {isaac_sim_version} will be started."
        else:
            detail += " Isaac Sim is absent, so tasks need the Newton back end."
        detail += f" {_ISAAC_CAVEAT}"
        is_tested = is_tested and not isaac_sim_version and installed["device"] == "cpu"
    return ("ok" if is_tested else "warn"), detail


def _check_rendering(python: str | None, log: Path) -> tuple[Status, str]:
    return "ok", interpreter.ask(python, "simgate.engines.opengl", None, log)["drew"]
